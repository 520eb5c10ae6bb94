//! Files that the program may close behind nmt's back, as a daemon closes them all.
//!
//! The number may then be given to another file, which must be neither read, written to nor closed.

use std::fs::File;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::path::Path;

/// An open file, whose descriptor is checked before each use.
#[derive(Debug)]
pub struct Held {
    file: ManuallyDrop<Option<File>>,
    identity: Identity,
}

/// A device and an inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity(u128, u128);

#[cfg(target_os = "linux")]
impl Identity {
    pub fn of(stat: &rustix::fs::Stat) -> Identity {
        Identity(stat.st_dev.into(), stat.st_ino.into())
    }

    fn of_file(file: &File) -> io::Result<Identity> {
        Ok(Identity::of(&rustix::fs::fstat(file)?))
    }

    fn at(path: &Path) -> io::Result<Identity> {
        Ok(Identity::of(&rustix::fs::stat(path)?))
    }
}

/// Elsewhere nmt keeps no file open.
#[cfg(not(target_os = "linux"))]
impl Identity {
    fn of_file(_: &File) -> io::Result<Identity> {
        Ok(Identity(0, 0))
    }

    fn at(_: &Path) -> io::Result<Identity> {
        Ok(Identity(0, 0))
    }
}

impl Held {
    pub fn new(file: File) -> io::Result<Held> {
        // Until it is known to be open, it must not be closed.
        let file = ManuallyDrop::new(file);
        let identity = Identity::of_file(&file)?;
        Ok(Held { file: ManuallyDrop::new(Some(ManuallyDrop::into_inner(file))), identity })
    }

    /// Opens a file for reading. It does not allocate for a short path.
    pub fn open(path: &Path) -> io::Result<Held> {
        let held = Held::new(File::open(path)?)?;
        // The number may have changed hands already. A file that was replaced is on the same device.
        if Identity::at(path).is_ok_and(|there| there.0 != held.identity.0) {
            std::mem::forget(held);
            return Err(closed());
        }
        Ok(held)
    }

    /// Takes a file that stays open, and moves it away from the numbers that programs use.
    #[cfg(target_os = "linux")]
    pub fn lasting(file: impl Into<File>) -> io::Result<Held> {
        let low = Held::new(file.into())?;
        let copy = |least| io::Result::Ok(rustix::io::fcntl_dupfd_cloexec(low.get()?, least)?);
        // A program that was started without a standard stream must not print into the file.
        let high = copy(256).or_else(|_| copy(3))?;
        Ok(Held { file: ManuallyDrop::new(Some(high.into())), identity: low.identity })
    }

    /// The numbers that name entries of a folder in `/proc`.
    #[cfg(target_os = "linux")]
    pub fn numbers_in(folder: &Path) -> io::Result<Vec<i32>> {
        let (held, mut numbers) = (Held::open(folder)?, Vec::new());
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut entries = rustix::fs::RawDir::new(held.get()?, &mut buffer);
        loop {
            if entries.is_buffer_empty() {
                held.get()?;
            }
            let Some(entry) = entries.next() else { return Ok(numbers) };
            numbers
                .extend(entry?.file_name().to_str().ok().and_then(|name| name.parse::<i32>().ok()));
        }
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The file, while the descriptor is still nmt's. It does not allocate.
    pub fn get(&self) -> io::Result<&File> {
        let is_ours = |file: &&File| Identity::of_file(file).is_ok_and(|now| now == self.identity);
        self.file.as_ref().filter(is_ours).ok_or_else(closed)
    }
}

fn closed() -> io::Error {
    const EBADF: i32 = 9;
    io::Error::from_raw_os_error(EBADF)
}

impl Read for Held {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(buffer)
    }
}

#[cfg(target_os = "linux")]
impl std::os::unix::fs::FileExt for Held {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        // An allocation may be reading, so the call must not reach another library.
        Ok(rustix::io::pread(self.get()?, buffer, offset)?)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.get()?.write_at(buffer, offset)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.get().is_ok() {
            self.file.take().into_iter().for_each(close);
        }
    }
}

/// An allocation may be closing it, so the call must not reach another library.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn close(file: File) {
    // SAFETY: the file is open, and gives its descriptor up.
    unsafe { rustix::io::close(std::os::fd::IntoRawFd::into_raw_fd(file)) };
}

#[cfg(not(target_os = "linux"))]
fn close(_: File) {}

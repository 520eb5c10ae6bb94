//! A folder held open, so that neither `chdir` nor a swapped link changes where files go.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use rustix::fs::FileType;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags, Stat};
use rustix::io::Errno;

/// A descriptor that the program may close behind our back, as a daemon closes them all. Its number
/// may then be given to another file, which must be neither written to nor closed.
pub(super) struct Held {
    file: ManuallyDrop<Option<File>>,
    identity: Identity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity(u128, u128);

impl Identity {
    pub fn of(stat: &Stat) -> Identity {
        Identity(stat.st_dev.into(), stat.st_ino.into())
    }
}

impl Held {
    fn new(mut fd: OwnedFd) -> io::Result<Held> {
        // A program that was started without a standard stream would print into the recording.
        if fd.as_raw_fd() < 3 {
            fd = rustix::io::fcntl_dupfd_cloexec(&fd, 3)?;
        }
        let identity = Identity::of(&fs::fstat(&fd)?);
        Ok(Held { file: ManuallyDrop::new(Some(fd.into())), identity })
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The file, while the descriptor is still ours. It does not allocate.
    pub fn get(&self) -> io::Result<&File> {
        let is_ours =
            |file: &&File| fs::fstat(file).is_ok_and(|now| Identity::of(&now) == self.identity);
        self.file.as_ref().filter(is_ours).ok_or(Errno::BADF.into())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.get().is_ok() {
            *self.file = None;
        }
    }
}

pub(super) struct Folder {
    held: Held,
    pub path: PathBuf,
}

impl Folder {
    /// Opens `path`, making the folders that are missing. A symbolic link on the way is followed
    /// only if this user or root made it.
    pub fn open(path: &Path) -> io::Result<Folder> {
        let path = std::path::absolute(path)?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let mut at = fs::open("/", flags, Mode::empty())?;
        for part in path.iter().skip(1) {
            let open = |flags| fs::openat(&at, part, flags, Mode::empty());
            let mut next = open(flags | OFlags::NOFOLLOW);
            if matches!(next, Err(Errno::NOENT)) {
                match fs::mkdirat(&at, part, Mode::RWXU) {
                    Ok(()) | Err(Errno::EXIST) => next = open(flags | OFlags::NOFOLLOW),
                    Err(error) => return Err(error.into()),
                }
            }
            let next = next?;
            let stat = fs::fstat(&next)?;
            at = match file_type(&stat) {
                FileType::Symlink if stat.st_uid == 0 || is_ours(&stat) => open(flags)?,
                FileType::Symlink => {
                    let cause = format!("{part:?} is a symbolic link that another user made");
                    return Err(io::Error::other(cause));
                }
                _ => next,
            };
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Folder { held: Held::new(fs::openat(&at, ".", flags, Mode::empty())?)?, path })
    }

    /// Runs `f` while no other recorder starts in this folder. It waits for about a second at most:
    /// anyone can hold the lock, and going on without it overwrites no record.
    pub fn exclusively<R>(&self, f: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
        let folder = self.held.get()?;
        lock_patiently(folder);
        let result = f();
        let _ = fs::flock(folder, FlockOperation::Unlock);
        result
    }

    /// What is at `name`, without following a link.
    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match fs::statat(self.held.get()?, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    /// Makes a locked file that only its owner can read. It fails if anything has the name.
    pub fn create(&self, name: &OsStr) -> io::Result<Held> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let fd = fs::openat(self.held.get()?, name, flags, Mode::RUSR | Mode::WUSR)?;
        // A command that is waiting for this file may hold the lock for a moment, to test it.
        lock_patiently(&fd);
        Held::new(fd)
    }

    /// Opens a file for reading, without following a link or waiting on a pipe.
    pub fn read(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(fs::openat(self.held.get()?, name, flags, Mode::empty())?.into())
    }

    /// Replaces whatever is at `to`. Names are shorter than 256 bytes, so it does not allocate.
    pub fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        let folder = self.held.get()?;
        Ok(fs::renameat(folder, from, folder, to)?)
    }

    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(self.held.get()?, name, AtFlags::empty())?)
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let entries = fs::Dir::read_from(self.held.get()?)?;
        entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).into())).collect()
    }
}

/// Gives up after about a second, or at once on a file system without locks.
fn lock_patiently(file: &impl AsFd) {
    for _ in 0..200 {
        match fs::flock(file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(5)),
            _ => break,
        }
    }
}

pub(super) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(super) fn is_ours(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::geteuid().as_raw()
}

/// Whether a recorder has `file` open. Those who ask share the lock, so they do not see each other.
pub(crate) fn is_being_written(file: &File) -> bool {
    let answer = fs::flock(file, FlockOperation::NonBlockingLockShared);
    let _ = fs::flock(file, FlockOperation::Unlock);
    answer == Err(Errno::WOULDBLOCK)
}

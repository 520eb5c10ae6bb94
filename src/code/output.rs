//! A file that a subscriber writes for perf, in a folder that anyone may be able to write to.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nmt_system::held::Held;

use crate::Error;
use crate::events::Subscription;

/// What to do if the process has the file open already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Append,
    Refuse,
}

/// The subscriber's end.
pub(super) struct Output {
    file: Held,
    status: Arc<Status>,
}

/// The program's end.
#[derive(Debug)]
pub(super) struct Status {
    what: &'static str,
    path: PathBuf,
    failure: OnceLock<io::Error>,
}

impl Output {
    /// Opens or creates the file, and empties it if an earlier writer left it.
    pub(super) fn open(what: &'static str, path: &Path, sharing: Sharing) -> Result<Output, Error> {
        let status = Status { what, path: path.to_owned(), failure: OnceLock::new() };
        Ok(Output { file: open(&status, sharing)?, status: Arc::new(status) })
    }

    pub(super) fn file(&self) -> io::Result<&File> {
        self.file.get()
    }

    pub(super) fn status(&self) -> Arc<Status> {
        Arc::clone(&self.status)
    }

    /// Nothing is written after a failure, which may have left half a record that the next one would
    /// corrupt.
    pub(super) fn write(&mut self, record: &[u8]) {
        if self.status.failure.get().is_none()
            && let Err(cause) = self.file.get().and_then(|mut file| file.write_all(record))
        {
            _ = self.status.failure.set(cause);
        }
    }
}

impl Status {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for the writer, and reports its first failure.
    pub(super) fn flush(&self, writer: &Subscription) -> Result<(), Error> {
        if !writer.try_flush() {
            // This message needs no memory.
            return Err(Error::io(
                "cannot write the file for perf",
                io::ErrorKind::OutOfMemory.into(),
            ));
        }
        match self.failure.get() {
            Some(cause) => Err(self.unwritable(io::Error::new(cause.kind(), cause.to_string()))),
            None => Ok(()),
        }
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        Error::io(format!("cannot write {} {}", self.what, self.path.display()), cause)
    }
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
fn open(status: &Status, sharing: Sharing) -> Result<Held, Error> {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    let refuse = |why: &str| io::Error::new(io::ErrorKind::AlreadyExists, why);
    let checked = || {
        // Without `O_NONBLOCK`, opening a pipe or a device could wait.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600).custom_flags(flags);
        let opened = options.open(&status.path);
        let file = opened.map_err(|cause| match cause.raw_os_error() {
            Some(libc::ELOOP) => refuse("it is a symbolic link"),
            Some(libc::ENXIO) => refuse("it is not a regular file"),
            _ => cause,
        })?;
        // The checks ask the open file, since the path could be made to name another meanwhile.
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(refuse("it is not a regular file"));
        } else if found.nlink() != 1 {
            return Err(refuse("it is a hard link"));
        } else if found.uid() != rustix::process::geteuid().as_raw() {
            return Err(refuse("it belongs to another user"));
        }
        let descriptors =
            fs::read_dir(nmt_system::procfs::own("fd")).into_iter().flatten().flatten();
        let users = descriptors
            .filter_map(|descriptor| fs::metadata(descriptor.path()).ok())
            .filter(|other| (other.dev(), other.ino()) == (found.dev(), found.ino()));
        let users = users.count();
        if users > 1 && sharing == Sharing::Refuse {
            return Err(refuse("this process is writing it already"));
        }
        // Without /proc, nothing says whether a file that could be shared is.
        if found.len() > 0 && (users == 1 || sharing == Sharing::Refuse) {
            file.set_len(0)?;
        }
        Held::lasting(file)
    };
    checked().map_err(|cause| status.unwritable(cause))
}

#[cfg(not(all(target_os = "linux", not(nmt_portable))))]
fn open(status: &Status, _: Sharing) -> Result<Held, Error> {
    Err(Error::new(crate::ErrorKind::Unsupported, format!("{} needs Linux", status.what)))
}

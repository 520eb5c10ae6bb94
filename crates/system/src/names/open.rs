//! Opens files whose paths come from a target, which may have put anything there.
//!
//! Root may be the one who reads. Opening a device can act on it, a pipe never answers, and a read of
//! some of the kernel's files takes data away. So a path is resolved first, without opening it.

use std::fs::File;
use std::path::Path;

/// The root folder of a process. It stays usable after the process has ended.
pub(super) struct Root(#[cfg(target_os = "linux")] std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::{AsRawFd, OwnedFd};

    use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, fstatfs, open, openat2};

    use super::*;
    use crate::procfs;

    const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

    impl Root {
        pub fn at(path: &Path) -> Option<Root> {
            open(path, LOCATE, Mode::empty()).ok().map(Root)
        }

        /// Neither `..` nor a link leads out of the root.
        pub fn file(&self, path: &Path) -> Option<File> {
            let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
            reopen(&openat2(&self.0, path, LOCATE, Mode::empty(), confined).ok()?)
        }
    }

    pub fn untrusted(path: &Path) -> Option<File> {
        reopen(&open(path, LOCATE, Mode::empty()).ok()?)
    }

    fn reopen(located: &OwnedFd) -> Option<File> {
        let status = fstat(located).ok()?;
        let is_regular = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
        // The kernel's own files take no storage, and neither do their file systems.
        let is_stored = status.st_blocks > 0 || fstatfs(located).ok()?.f_blocks > 0;
        let path = procfs::own(&format!("fd/{}", located.as_raw_fd()));
        // Without this flag, the holder of a lease on the file could keep the call waiting.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        (is_regular && is_stored).then(|| open(path, flags, Mode::empty()).ok().map(File::from))?
    }
}

#[cfg(target_os = "linux")]
pub(super) use linux::untrusted;

/// Every target ran on Linux, so its paths mean nothing here.
#[cfg(not(target_os = "linux"))]
pub(super) fn untrusted(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
impl Root {
    pub fn at(_: &Path) -> Option<Root> {
        None
    }

    pub fn file(&self, _: &Path) -> Option<File> {
        None
    }
}

/// For a path that the user gave.
pub(super) fn given(path: &Path) -> Option<File> {
    if cfg!(target_os = "linux") { untrusted(path) } else { File::open(path).ok() }
}

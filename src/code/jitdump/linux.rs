//! The two things of a jitdump that take system calls: perf's clock, and the mapping that leads perf
//! to the file.

#![allow(unsafe_code)]

use std::fs::File;
use std::time::Duration;
use std::{io, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::os::{self, Extent};
use crate::tracker::TagId;
use crate::tracker::space::{Change, SPACE, State};

/// The clock of `perf record -k mono`.
pub(super) fn monotonic_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// An executable mapping of the file, which is how perf learns its path. Nothing touches it. It
/// stays, so that a perf that attaches later finds it too.
#[derive(Debug)]
pub(super) struct Marker(Extent);

impl Marker {
    pub(super) fn map(file: &File) -> io::Result<Marker> {
        let (len, protection) = (os::page_size(), ProtFlags::READ | ProtFlags::EXEC);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap(ptr::null_mut(), len, protection, MapFlags::PRIVATE, file, 0) }?;
        let marker = Marker(Extent::at(start.expose_provenance(), len));
        let change = Change::Reserve(State::recorded(TagId::READERS, false));
        let recorded = SPACE.lock().record_foreign(marker.0, change);
        recorded.map_err(|errno| io::Error::from_raw_os_error(errno.0))?;
        Ok(marker)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        let _ = SPACE.lock().record_foreign(self.0, Change::Release);
        // SAFETY: the mapping is this marker's, and nothing refers to it.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

//! A file mapped for reading. A binary with debug information can run to gigabytes, of which
//! naming some addresses touches little, so it is not read into the heap.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::{ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::os::{self, Extent};
use crate::tracker::TagId;
use crate::tracker::space::{Change, SPACE, State};

/// Recorded under nmt's own tag while it lasts.
pub(super) struct Mapped {
    start: *mut c_void,
    len: usize,
}

impl Mapped {
    pub(super) fn new(file: &File) -> Option<Mapped> {
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
        let len = metadata.len() as usize;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { mmap(ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, file, 0) };
        let mapped = Mapped { start: start.ok()?, len };
        // As for any mapped file, nothing counts as committed.
        mapped.record(Change::Reserve(State::recorded(TagId::READERS, false)))?;
        Some(mapped)
    }

    fn record(&self, change: Change) -> Option<()> {
        let extent = Extent::at(self.start.addr(), self.len.next_multiple_of(os::page_size()));
        SPACE.lock().record_foreign(extent, change).ok()?.then_some(())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as `self`. The file is code that this process runs, or
        // its installed debug information; such files are replaced, never changed in place.
        unsafe { slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.record(Change::Release);
        // SAFETY: the mapping is ours, and no borrow of it is left.
        _ = unsafe { munmap(self.start, self.len) };
    }
}

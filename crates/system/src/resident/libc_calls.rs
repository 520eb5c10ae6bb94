//! The questions that only the C library or a system call can answer. None changes anything.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::ptr;

use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

/// The address of a thread's list of robust mutexes, if it has told the kernel of one.
///
/// glibc does so as each thread starts, and keeps the list in the thread's descriptor.
pub(super) fn robust_list(thread: c_int) -> Option<usize> {
    let (mut head, mut len) = (0_usize, 0_usize);
    // SAFETY: the kernel writes one word to each of the two locals.
    let status =
        unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut head, &raw mut len) };
    (status == 0 && head != 0).then_some(head)
}

/// The address of the calling thread's descriptor.
pub(super) fn own_descriptor() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// How many blocks `malloc` has given a mapping of their own.
#[cfg(target_env = "gnu")]
pub(super) fn mapped_malloc_blocks() -> usize {
    // `mallinfo2` would need glibc 2.33, and a count of mappings fits the older call's `int`.
    unsafe extern "C" {
        // The other name is glibc's even where `malloc` is replaced. A static link has only one.
        #[cfg_attr(not(target_feature = "crt-static"), link_name = "__libc_mallinfo")]
        safe fn mallinfo() -> libc::mallinfo;
    }
    usize::try_from(mallinfo().hblks).unwrap_or(0)
}

/// Only glibc's blocks can be recognised.
#[cfg(not(target_env = "gnu"))]
pub(super) fn mapped_malloc_blocks() -> usize {
    0
}

/// Sets the lowest bit of a flag for each page from `start` that is in memory. Returns whether
/// the kernel answered.
pub(super) fn mincore(start: usize, flags: &mut [u8]) -> bool {
    let len = flags.len() * crate::page_size();
    // SAFETY: the kernel writes one byte for each page in `len`, and does not touch those pages.
    unsafe { libc::mincore(ptr::without_provenance_mut(start), len, flags.as_mut_ptr()) == 0 }
}

/// The kernel's `pm_scan_arg`.
#[derive(Default)]
#[repr(C)]
struct Scan {
    size: usize,
    flags: u64,
    start: usize,
    end: usize,
    walk_end: usize,
    regions: usize,
    most_regions: usize,
    most_pages: usize,
    inverted: u64,
    required: u64,
    any_of: u64,
    returned: u64,
}

/// The first page of `range` that is in memory, or else the range's end. The kernel passes over
/// missing page tables at no cost. `None` before Linux 6.7, or if `range` does not start on a page.
pub(super) fn first_present(pagemap: &File, range: Range<usize>) -> Option<usize> {
    const PAGEMAP_SCAN: Opcode = opcode::read_write::<Scan>(b'f', 16);
    const PAGE_IS_PRESENT: u64 = 1 << 3;
    // A `page_region` is a start, an end and flags. Without a find, the kernel leaves it alone.
    let mut found = [range.end, 0, 0];
    let mut scan = Scan {
        size: size_of::<Scan>(),
        start: range.start,
        end: range.end.next_multiple_of(crate::page_size()),
        regions: found.as_mut_ptr().expose_provenance(),
        most_regions: 1,
        most_pages: 1,
        required: PAGE_IS_PRESENT,
        ..Scan::default()
    };
    // SAFETY: `Scan` is this request's argument on 64-bit targets. With no flags, the kernel writes
    // only to it and to the one region in `found`.
    unsafe { ioctl(pagemap, Updater::<PAGEMAP_SCAN, Scan>::new(&mut scan)) }.ok()?;
    Some(found[0])
}

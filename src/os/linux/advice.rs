//! Advice about huge pages, and hints about which pages are resident. Contents never change here.

#![allow(unsafe_code)]

use super::memory::{errno, page_size};
use crate::os::{Errno, Extent, HUGE_PAGE};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{self, Advice};
use std::ptr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// Asks for transparent huge pages, or forbids them.
pub(crate) fn use_huge_pages(extent: Extent, wanted: bool) -> Result<(), Errno> {
    let advice = if wanted { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage };
    // SAFETY: this advice changes neither contents nor access.
    match unsafe { mm::madvise(extent.as_ptr().cast(), extent.len(), advice) } {
        // A kernel without huge pages knows neither advice, and so obeys the ban.
        Err(rustix::io::Errno::INVAL) if !wanted => Ok(()),
        result => result.map_err(errno),
    }
}

/// Breaks up the huge page at the page `address`, if there is one and no other process shares it.
pub(crate) fn split_huge_page(address: usize) {
    // Linux splits a huge page of which only a part is called cold. Before 5.4 it refuses the advice.
    // SAFETY: this advice changes neither contents nor access.
    let _ = unsafe {
        mm::madvise(ptr::without_provenance_mut(address), page_size(), Advice::LinuxCold)
    };
}

/// Copies the aligned 2 MiB at `address`, which may have huge pages, into one. Before Linux 6.1 the
/// kernel refuses, and does it in the background some time later.
pub(crate) fn collapse_huge_page(address: usize) {
    const MADV_COLLAPSE: libc::c_int = 25;
    // This advice overrides the system's setting, which nmt must not.
    if system_allows_huge_pages() {
        // SAFETY: this advice changes neither contents nor access.
        unsafe { libc::madvise(ptr::without_provenance_mut(address), HUGE_PAGE, MADV_COLLAPSE) };
    }
}

fn system_allows_huge_pages() -> bool {
    const UNKNOWN: u8 = 2;
    /// A number on its own.
    static ALLOWED: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ALLOWED.load(Relaxed) == UNKNOWN {
        let (path, mut text) = (c"/sys/kernel/mm/transparent_hugepage/enabled", [0; 64]);
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let read = file.and_then(|file| rustix::io::read(file, &mut text));
        let allowed = read.is_ok() && !text.windows(7).any(|word| word == b"[never]");
        ALLOWED.store(allowed.into(), Relaxed);
    }
    ALLOWED.load(Relaxed) == 1
}

/// How many pages are resident in the first 2 MiB of `extent`, which need not be mapped.
pub(crate) fn resident_pages(extent: Extent) -> usize {
    // An emulator may answer in its host's pages, which are at least 4 KiB.
    let mut pages = [0u8; HUGE_PAGE / 4096];
    let len = extent.len().min(HUGE_PAGE);
    // SAFETY: the kernel writes one byte for each page, and `pages` has that many.
    unsafe { libc::mincore(ptr::without_provenance_mut(extent.start), len, pages.as_mut_ptr()) };
    pages.iter().take(len / page_size()).filter(|page| **page & 1 == 1).count()
}

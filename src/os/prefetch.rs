//! Asking the processor for memory that is about to be written. Any address will do.
//!
//! It has been measured on x86-64 only, and does nothing elsewhere.

#![allow(unsafe_code)]

#[inline(always)]
pub(crate) fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Like [`prefetch`], for the last of the `len` bytes from `start`.
#[inline(always)]
pub(crate) fn prefetch_last(_start: usize, _len: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::asm!(
            "prefetchw [{} + {} - 1]",
            in(reg) _start,
            in(reg) _len,
            options(nostack, readonly, preserves_flags),
        );
    }
}

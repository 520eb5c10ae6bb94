//! Instructions for the fast paths that the compiler does not choose. They are for x86-64, where
//! they have been measured.

#![allow(unsafe_code)]

/// Tells the compiler that the branch which calls this is the rare one.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

/// Starts to fetch memory that is about to be written. Any address will do.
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
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe {
        std::arch::asm!(
            "prefetchw [{} + {} - 1]",
            in(reg) _start,
            in(reg) _len,
            options(nostack, readonly, preserves_flags),
        );
    }
}

/// `value × FACTOR + 1`, which must not overflow.
#[inline(always)]
pub(crate) fn scaled_and_one<const FACTOR: i32>(value: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only computes.
    unsafe {
        let result;
        std::arch::asm!("imul {0}, {1}, {2}", "inc {0}", lateout(reg) result, in(reg) value, const FACTOR, options(nostack, nomem, pure));
        result
    }
    #[cfg(not(target_arch = "x86_64"))]
    (value * FACTOR as u64 + 1)
}

/// `value >> SHIFT`, as one instruction. If the result is an index, the compiler would otherwise
/// combine the shift with the scaling, which takes more instructions.
#[inline(always)]
pub(crate) fn shifted<const SHIFT: u32>(value: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only computes.
    unsafe {
        let result;
        std::arch::asm!("shr {}, {}", inout(reg) value => result, const SHIFT, options(nostack, nomem, pure));
        result
    }
    #[cfg(not(target_arch = "x86_64"))]
    (value >> SHIFT)
}

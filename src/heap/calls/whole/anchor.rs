//! A way to the thread's state that makes no call, even in a shared library.
//!
//! There the compiler reaches a thread-local through `__tls_get_addr`, and stable Rust has no option
//! against that. So one word of static thread-local storage, declared in assembly, leads to the state.
//! Other processors use TLS descriptors, which for a library that is loaded at the start only load.

#![allow(unsafe_code)]

use crate::heap::threads::{self, Thread};

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss.nmt_anchor, \"awT\", @nobits",
    ".globl nmt_anchor",
    ".hidden nmt_anchor",
    ".type nmt_anchor, @object",
    ".size nmt_anchor, 8",
    ".p2align 3",
    "nmt_anchor: .zero 8",
    ".popsection",
);

/// The calling thread's state, once it has called [`set`].
#[inline(always)]
pub(super) fn get() -> Option<&'static Thread> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the word is this thread's. It holds zero, or what `set` wrote on this thread.
    unsafe {
        let thread: *const Thread;
        std::arch::asm!(
            "mov {0}, qword ptr [rip + nmt_anchor@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) thread,
            options(nostack, readonly, pure, preserves_flags),
        );
        thread.as_ref()
    }
    #[cfg(not(target_arch = "x86_64"))]
    Some(threads::thread())
}

#[inline(always)]
pub(super) fn set() {
    #[cfg(target_arch = "x86_64")]
    if get().is_none() {
        // SAFETY: it writes only the word above, which is this thread's.
        unsafe {
            std::arch::asm!(
                "mov {offset}, qword ptr [rip + nmt_anchor@GOTTPOFF]",
                "mov qword ptr fs:[{offset}], {thread}",
                offset = out(reg) _,
                thread = in(reg) std::ptr::from_ref(threads::thread()),
                options(nostack, preserves_flags),
            );
        }
    }
}

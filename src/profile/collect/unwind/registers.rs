//! The part of unwinding that differs between x86_64 and aarch64.

#![allow(unsafe_code)]

use std::arch::asm;

/// The state of one frame, while it waits for a call to return.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub return_address: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Registers {
    /// An address within the call. The one after it may be on another line, or in another function.
    pub(super) fn call_site(self) -> usize {
        self.return_address.wrapping_sub(1)
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub(super) const SP: gimli::Register = gimli::X86_64::RSP;
    pub(super) const FP: gimli::Register = gimli::X86_64::RBP;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::Default;

    pub(super) fn new(return_address: usize, sp: usize, fp: usize) -> Registers {
        Registers { return_address, sp, fp }
    }

    /// The calling function's state, as if it had just made a call.
    #[inline(always)]
    pub(super) fn here() -> Registers {
        let (return_address, sp, fp);
        // SAFETY: only copies registers. They are named so that no output can land in `rbp`.
        unsafe {
            asm!(
                "lea rax, [rip]",
                "mov rcx, rsp",
                "mov rdx, rbp",
                out("rax") return_address,
                out("rcx") sp,
                out("rdx") fp,
            );
        }
        Registers { return_address, sp, fp }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub(super) const SP: gimli::Register = gimli::AArch64::SP;
    pub(super) const FP: gimli::Register = gimli::AArch64::X29;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

    /// Strips the signature that pointer authentication may have put on the return address.
    pub(super) fn new(mut return_address: usize, sp: usize, fp: usize) -> Registers {
        // SAFETY: this is `xpaclri`, which changes only `x30`, and does nothing on older processors.
        unsafe {
            asm!("hint #7", inout("x30") return_address, options(pure, nomem, nostack));
        }
        Registers { return_address, sp, fp }
    }

    /// The calling function's state, as if it had just made a call.
    #[inline(always)]
    pub(super) fn here() -> Registers {
        let (return_address, sp, fp);
        // SAFETY: only copies registers. Claiming `x30`, as a call would, makes the function keep
        // its own return address on the stack.
        unsafe {
            asm!(
                "mov x9, sp",
                "mov x10, x29",
                "adr x11, .",
                out("x9") sp,
                out("x10") fp,
                out("x11") return_address,
                out("x30") _,
            );
        }
        Registers { return_address, sp, fp }
    }
}

/// Reads a word of another function's frame, which Rust code may not do: the word may be
/// uninitialised, or exclusively borrowed.
///
/// # Safety
/// The word at `address` must be mapped and readable.
#[inline(always)]
pub(super) unsafe fn load(address: usize) -> usize {
    let word;
    // SAFETY: the caller vouches for the address, and nothing else is touched.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
    }
    word
}

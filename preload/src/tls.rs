//! Keeps this library's thread-locals away from the loader.
//!
//! After a `dlopen`, the loader's `__tls_get_addr` may call `malloc` to grow the thread's table. If
//! `malloc` then used it too, the two would recurse. nmt's fast paths need no call at all, and this
//! private stand-in serves the rest: all of the library's thread-locals lie at fixed distances from
//! the thread pointer, since the loader must place them so for the `GOTTPOFF` below.

// The argument points to a module's number, which is always this library's, and an offset in its block.
std::arch::global_asm!(
    ".pushsection .tbss.nmt_landmark, \"awT\", @nobits",
    "nmt_landmark: .zero 1",
    ".popsection",
    ".pushsection .text.nmt_tls_get_addr, \"ax\", @progbits",
    ".globl __tls_get_addr",
    ".hidden __tls_get_addr",
    ".type __tls_get_addr, @function",
    "__tls_get_addr:",
    ".cfi_startproc",
    "movq %fs:0, %rax",
    "addq nmt_landmark@GOTTPOFF(%rip), %rax",
    "addq 8(%rdi), %rax",
    "movq $nmt_landmark@DTPOFF, %rdi",
    "subq %rdi, %rax",
    "ret",
    ".cfi_endproc",
    ".size __tls_get_addr, . - __tls_get_addr",
    ".popsection",
    options(att_syntax),
);

//! The service shapes on the C library's malloc.

#[global_allocator]
static ALLOC: std::alloc::System = std::alloc::System;

struct Glibc;

impl shapes::Peer for Glibc {
    fn trim() {
        // SAFETY: The call takes no pointer, and any thread may make it at any time.
        unsafe { libc::malloc_trim(0) };
    }
}

fn main() -> std::process::ExitCode {
    shapes::main::<Glibc>()
}

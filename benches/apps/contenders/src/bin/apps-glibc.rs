//! The real programs on the C library's malloc.

#[global_allocator]
static ALLOC: std::alloc::System = std::alloc::System;

fn main() -> std::process::ExitCode {
    apps::main()
}

//! The real programs on nmt.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    apps::main()
}

//! The real programs on nmt with its feature `hardened`.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    apps::main()
}

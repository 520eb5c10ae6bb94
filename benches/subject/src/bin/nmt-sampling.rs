//! The workloads on nmt, with the heap profiler sampling every 512 KiB.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    nmt::profile::start(512 << 10).unwrap();
    workloads::main::<subject::NmtTags>()
}

//! The workloads on nmt, with the heap profiler compiled in and not started.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    workloads::main::<subject::NmtTags>()
}

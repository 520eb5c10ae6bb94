//! The workloads on jemalloc, with its statistics on.

#[global_allocator]
static ALLOC: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    workloads::main::<workloads::NoTags>()
}

//! The workloads on the floor, which counts nothing.

type Floor = peers::Floor<{ peers::NO_TAGS }>;

#[global_allocator]
static ALLOC: Floor = Floor {};

fn main() -> std::process::ExitCode {
    workloads::main::<workloads::NoTags>()
}

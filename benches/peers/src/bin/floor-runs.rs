//! The workloads on the floor, with a label for each run of 4 KiB.

type Floor = peers::Floor<4096>;

#[global_allocator]
static ALLOC: Floor = Floor {};

fn main() -> std::process::ExitCode {
    workloads::main::<Floor>()
}

//! The workloads on the floor, with a label for each chunk.

type Floor = peers::Floor<65536>;

#[global_allocator]
static ALLOC: Floor = Floor {};

fn main() -> std::process::ExitCode {
    workloads::main::<Floor>()
}

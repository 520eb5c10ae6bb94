//! The workloads on the floor, with a label for each block.

type Floor = peers::Floor<{ peers::EACH_BLOCK }>;

#[global_allocator]
static ALLOC: Floor = Floor {};

fn main() -> std::process::ExitCode {
    workloads::main::<Floor>()
}

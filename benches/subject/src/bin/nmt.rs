//! The workloads on nmt.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    workloads::main::<subject::NmtTags>()
}

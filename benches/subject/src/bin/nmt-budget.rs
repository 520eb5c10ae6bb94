//! The workloads on nmt, with budgets that they never reach on the process and on every tag.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() -> std::process::ExitCode {
    let budget = nmt::Budget::unlimited().soft(1 << 40).hard(2 << 40).fatal(4 << 40);
    nmt::set_budget(budget);
    for tag in &subject::TAGS {
        tag.set_budget(budget);
    }
    workloads::main::<subject::NmtTags>()
}

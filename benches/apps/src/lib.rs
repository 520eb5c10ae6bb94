//! Real programs on well-known crates, for any allocator.
//!
//! Each makes its input from a seed, and panics if a result differs from what the input implies.

mod columns;
mod compiler;
mod interpreter;
mod search;
mod service;
mod store;
mod words;

use std::process::ExitCode;

use harness::{Kind, Workload};

/// The `main` of a contender. It is [`harness::main`], but for the service's other measurements.
pub fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["latency"] => service::latency(),
        ["tides"] => service::tides(),
        ["load", plan, port] => service::load::main(plan, port),
        _ => return harness::main(&catalog()),
    }
    ExitCode::SUCCESS
}

#[rustfmt::skip]
fn catalog() -> [Workload; 6] {
    let row = |name, run, about| Workload { name, kind: Kind::Program, run, about };
    [
        row("search", search::run, "tantivy indexes documents on 2 threads, merges and answers queries"),
        row("interpreter", interpreter::run, "rhai runs a script that parses, groups and sorts records"),
        row("compiler", compiler::run, "naga compiles large WGSL shaders to Metal"),
        row("columns", columns::run, "arrow loads a table, and 2 threads filter, join, sort and group it"),
        row("service", service::throughput, "hyper and tokio keep JSON carts for clients in another process"),
        row("store", store::run, "redb commits writes, and serves reads and scans from its cache"),
    ]
}

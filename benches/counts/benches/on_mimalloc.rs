//! Instruction counts on mimalloc. The benchmark's `counts` command runs this and reads the results.

#![allow(missing_docs, reason = "the macros generate public items")]

use counts::Table;
use iai_callgrind::{library_benchmark, library_benchmark_group, main};

#[global_allocator]
static ALLOC: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[library_benchmark]
#[bench::times_100000(counts::warmed(counts::single, 100_000))]
fn single(times: usize) {
    counts::single(times);
}

#[library_benchmark]
#[bench::times_100000(counts::warmed(counts::batch, 100_000))]
fn batch(times: usize) {
    counts::batch(times);
}

#[library_benchmark]
#[bench::times_100000(Table::warmed(Table::random, 100_000))]
fn random(table: &mut Table) {
    table.random();
}

library_benchmark_group!(name = fast_paths; benchmarks = single, batch, random);
main!(library_benchmark_groups = fast_paths);

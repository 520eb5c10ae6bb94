//! Instruction counts on nmt. The benchmark's `counts` command runs this and reads the results.

#![allow(missing_docs, reason = "the macros generate public items")]

use counts::Table;
use iai_callgrind::{library_benchmark, library_benchmark_group, main};

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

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

#[library_benchmark]
#[bench::times_100000(Table::warmed(Table::tagged, 100_000))]
fn tagged(table: &mut Table) {
    table.tagged();
}

#[library_benchmark]
#[bench::times_100000(counts::warmed(counts::transient, 100_000))]
fn transient(times: usize) {
    counts::transient(times);
}

#[library_benchmark]
#[bench::times_100000(counts::warmed(counts::tag_switch, 100_000))]
fn tag_switch(times: usize) {
    counts::tag_switch(times);
}

#[library_benchmark]
#[bench::times_400000(counts::warmed(counts::guarded::budgeted, 400_000))]
fn budgeted(times: usize) {
    counts::guarded::budgeted(times);
}

#[library_benchmark]
#[bench::times_400000(counts::warmed(counts::guarded::fallible, 400_000))]
fn fallible(times: usize) {
    counts::guarded::fallible(times);
}

#[library_benchmark]
#[bench::times_400000(counts::warmed(counts::guarded::reclaiming, 400_000))]
fn reclaiming(times: usize) {
    counts::guarded::reclaiming(times);
}

#[library_benchmark]
#[bench::times_400000(counts::warmed(counts::guarded::limited, 400_000))]
fn limited(times: usize) {
    counts::guarded::limited(times);
}

#[library_benchmark]
#[bench::times_400000(counts::warmed(counts::guarded::fallible_each, 400_000))]
fn fallible_each(times: usize) {
    counts::guarded::fallible_each(times);
}

library_benchmark_group!(
    name = fast_paths;
    benchmarks = single, batch, random, tagged, transient, tag_switch
);
library_benchmark_group!(
    name = guarded;
    benchmarks = budgeted, fallible, reclaiming, limited, fallible_each
);
main!(library_benchmark_groups = fast_paths, guarded);

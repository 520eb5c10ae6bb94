//! What 16 threads have in common while each cycles its own memory, counted by address.
//!
//! They may share the tags' gauges, which peaks and budgets need, and may try their tag's stripe in
//! order to fold a counter. A thread also writes a span's mark when it opens or ends the span, and a line
//! has the marks of sixteen slices. Run with `--nocapture` for the numbers.

use crate::scene::{Block, QUARTER, tag, threads_with_heaps, untagged};
use nmt_loom::Tag;
use nmt_loom::model::internals::{diverted, gauges_of, marks};
use nmt_loom::model::{Footprint, Thread, alone};
use std::collections::{BTreeMap, BTreeSet};

/// As many as there are depots. Further threads share their locks.
const THREADS: usize = 16;
const CACHE_LINE: usize = 64;
/// The rounds after which a thread has earned all that it keeps.
const WARM_UP: usize = 6;
const MIB: usize = 1 << 20;

/// The lines that more than one thread uses, given the addresses that each does.
fn shared_lines<A: Iterator<Item = usize>>(threads: impl Iterator<Item = A>) -> Vec<usize> {
    let mut users = BTreeMap::<usize, usize>::new();
    for addresses in threads {
        let lines: BTreeSet<usize> = addresses.map(|it| it / CACHE_LINE * CACHE_LINE).collect();
        lines.into_iter().for_each(|line| *users.entry(line).or_default() += 1);
    }
    users.into_iter().filter(|(_, count)| *count > 1).map(|(line, _)| line).collect()
}

/// Lets each thread allocate `bytes` in blocks of `size` and free them, until that is a steady state.
fn assert_little_is_shared(tag: &Tag, size: usize, bytes: usize) {
    assert_steady_state(tag, bytes, &|| cycle(size, bytes));
}

fn cycle(size: usize, bytes: usize) {
    let blocks: Vec<Block> = (0..bytes / size).map(|_| Block::new(size)).collect();
    blocks.into_iter().for_each(Block::free);
}

/// Each call of `cycle` allocates and frees `bytes`.
fn assert_steady_state(tag: &Tag, bytes: usize, cycle: &dyn Fn()) {
    let work = |thread: Thread| thread.run(|| tag.scope(cycle));
    let round = |thread| Footprint::of(|| work(thread));
    let (threads, gauges) = (threads_with_heaps::<THREADS>(tag), gauges_of(tag));
    let is_gauge = |address: &usize| gauges.iter().any(|it| it.contains(address));
    let shared_otherwise = |prints: &[Footprint]| {
        shared_lines(prints.iter().map(|print| {
            let used = print.locked.keys().chain(print.written.keys()).copied();
            used.filter(move |it| !is_gauge(it) && !marks().contains(it))
        }))
    };

    let first = threads.map(round);
    assert!(!shared_otherwise(&first).is_empty(), "new pages come from one page heap");
    (1..WARM_UP).for_each(|_| threads.into_iter().for_each(work));
    let prints = threads.map(round);
    let locks = shared_lines(prints.iter().map(|it| it.locked.keys().copied()));
    assert!(locks.is_empty(), "locks in common: {locks:x?}");
    let lines = shared_otherwise(&prints);
    assert!(lines.is_empty(), "lines in common: {lines:x?}");
    let tried: BTreeSet<_> = prints.iter().flat_map(|it| it.tried.keys()).collect();
    assert!(tried.len() <= 1, "more than the tag's stripe is tried: {tried:x?}");

    let written = || prints.iter().flat_map(|it| &it.written);
    let per_mib = |picks: &dyn Fn(&usize) -> bool| {
        let writes = written().filter(|(address, _)| picks(address)).map(|(_, count)| count);
        writes.sum::<usize>() * MIB / (THREADS * bytes)
    };
    let (gauges, marks) = (per_mib(&is_gauge), per_mib(&|it| marks().contains(it)));
    println!("{gauges} writes to gauges and {marks} to marks for each MiB allocated and freed");
    assert!(marks <= 2 * MIB / (64 << 10), "a mark is written more than twice in a span's life");
}

#[test]
fn cycling_untagged_spans() {
    alone(|| assert_little_is_shared(&untagged(), 1 << 10, MIB / 2));
}

#[test]
fn cycling_tagged_spans() {
    alone(|| assert_little_is_shared(&tag("server/cache"), 1 << 10, MIB / 2));
}

/// That is as much as a depot's cache of runs has room for.
#[test]
fn cycling_many_untagged_spans() {
    alone(|| assert_little_is_shared(&untagged(), QUARTER, MIB));
}

#[test]
fn cycling_many_tagged_spans() {
    alone(|| assert_little_is_shared(&tag("server/cache"), QUARTER, MIB));
}

#[test]
fn cycling_large_blocks() {
    alone(|| assert_little_is_shared(&tag("server/cache"), MIB / 4, MIB));
}

/// These threads all have the same sentinel in place of their account.
#[test]
fn cycling_spans_off_the_fast_paths() {
    alone(|| assert_steady_state(&untagged(), MIB / 2, &|| diverted(|| cycle(4 << 10, MIB / 2))));
}

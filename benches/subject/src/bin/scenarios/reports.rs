//! What a report costs.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use nmt::Tag;
use workloads::block::Block;
use workloads::process::thread_sleeps;

use crate::figure::{
    FLAT_TIME, MIB, SHORT_REPORT, at_most, median, note, report_lines, report_micros, seconds,
};

fn tag_tree(parents: usize, children: usize) -> Vec<Tag> {
    let name = |index| format!("service{}/part{}", index / children, index % children);
    (0..parents * children).map(|index| Tag::named(&name(index)).unwrap()).collect()
}

pub fn cost() {
    const THREADS: usize = 16;
    const HEAPS: [usize; 2] = [40 << 20, 4 << 30];
    let tags = tag_tree(10, 10);
    let step = Barrier::new(THREADS + 1);
    let grow = || {
        let mut blocks = Vec::new();
        let mut held = 0;
        for heap in HEAPS {
            while held < heap / THREADS {
                let size = 64 << (blocks.len() / tags.len() % 6);
                let block = tags[blocks.len() % tags.len()].scope(|| Block::new(size));
                blocks.push(block);
                held += size;
            }
            step.wait();
            step.wait();
        }
    };
    let [small, large] = thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(grow);
        }
        HEAPS.map(|heap| {
            step.wait();
            assert!(nmt::report().total().live_bytes >= heap as u64);
            let micros = report_micros();
            note(&format!("report() with {} MiB live", heap as f64 / MIB), micros, "µs");
            step.wait();
            micros
        })
    });
    at_most("the larger heap's against the smaller's", large / small, "×", FLAT_TIME);
}

pub fn stalls() {
    let tags = tag_tree(10, 10);
    let _blocks: Vec<Block> = tags.iter().map(|tag| tag.scope(|| Block::new(64))).collect();
    let churn = || {
        let batch = || (0..2_000_000).for_each(|_| drop(Block::new(64)));
        tags[0].scope(|| median((0..25).map(|_| seconds(batch)).collect()))
    };
    // The other thread is busy in both measurements, because two cores may share their resources.
    let beside = |other: fn()| {
        // Only a request to stop: it orders nothing.
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    other();
                }
            });
            churn();
            let before = thread_sleeps();
            let time = churn();
            let sleeps = thread_sleeps() - before;
            done.store(true, Relaxed);
            (time, sleeps)
        })
    };
    let (plain, _) = beside(|| drop(Block::new(64)));
    let (read, sleeps) = beside(|| drop(black_box(nmt::report())));
    at_most("times that the fast path waited for a reader", sleeps as f64, "", 0.0);
    note("its time under ceaseless reports, against none", read / plain, "×");
}

pub fn length() {
    let tags = tag_tree(50, 100);
    let allocate = |(index, tag): (usize, &Tag)| tag.scope(|| Block::new(100 + index));
    let _blocks: Vec<Block> = tags.iter().enumerate().map(allocate).collect();
    at_most("lines for 50 tags of 100 children each", report_lines(), "", SHORT_REPORT);
}

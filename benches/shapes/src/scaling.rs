//! Calls whose time must not grow with the threads, the tags or the heap.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use workloads::block::Block;
use workloads::figure::{FLAT_TIME, at_most, median, note, rss_mib};

use crate::Allocator;
use crate::blocks::{GIB, KIB, MIB, Order, Sizes, seeded, untouched};
use crate::probe::millis;
use crate::threads::Crowd;

fn short_thread() {
    thread::spawn(|| drop(Block::new(64))).join().unwrap();
}

/// The CPU time to allocate 16 MiB, with a short thread before each 256 KiB.
pub fn allocate_amid_threads(sizes: Sizes) {
    const STEP: usize = 256 * KIB;
    let (mut rng, mut kept, mut cpu) = (seeded(), Vec::new(), Duration::ZERO);
    for _ in 0..16 * MIB / STEP {
        short_thread();
        let start = ThreadTime::now();
        kept.push(sizes.fill(STEP, &mut rng));
        cpu += start.elapsed();
    }
    at_most("CPU to allocate 16 MiB", millis(cpu), "ms", 15.0);
}

/// The CPU time to spawn and join a thread after `crowd`, against after the same crowd with one tag.
pub fn spawn_after<A: Allocator>(crowd: Crowd) {
    let micros = || {
        let sample = |_| {
            let start = ProcessTime::now();
            short_thread();
            1e6 * start.elapsed().as_secs_f64()
        };
        median((0..300).map(sample).collect())
    };
    let (mut one, mut many) = (0.0, 0.0);
    Crowd { tags: 1, ..crowd }.ended::<A>(|| one = micros());
    crowd.ended::<A>(|| many = micros());
    at_most("spawn and join, against one tag", many / one, "×", FLAT_TIME);
    note("its CPU time", many, "µs");
}

/// The mean CPU time of a free as an untouched heap of `bytes` is emptied, against one of 1 GiB.
pub fn free_in_heap(bytes: usize, size: usize, order: Order) {
    let [small, large] = [GIB, bytes].map(|bytes| {
        let count = bytes / size;
        let mut blocks = Vec::with_capacity(count);
        while blocks.len() < count {
            blocks.extend((blocks.len()..count).take(256).map(|_| untouched(size)));
            assert!(
                rss_mib() < 3072.0,
                "untouched blocks are resident, and would fill the machine"
            );
        }
        order.arrange(&mut blocks, &mut seeded());
        let start = ThreadTime::now();
        blocks.clear();
        1e6 * start.elapsed().as_secs_f64() / count as f64
    });
    at_most("a free, against at 1 GiB", large / small, "×", 2.0);
    note("its time", large, "µs");
}

/// One thread serves requests, each under one of `tags` at random. A request replaces the `blocks`
/// oldest of the thousand blocks that are live.
pub fn serve_tags<A: Allocator>(tags: usize, blocks: usize) {
    const BLOCKS: usize = 4_000_000;
    let tags: Vec<A::Tag> = (0..tags).map(A::lasting).collect();
    let (mut rng, mut live) = (seeded(), [(); 1_000].map(|()| Block::default()));
    let round = |_| {
        let start = ThreadTime::now();
        for _ in 0..BLOCKS / live.len() {
            for request in live.chunks_mut(blocks) {
                let tag = &tags[rng.usize(..tags.len())];
                A::scope(tag, || request.fill_with(|| Block::new(Sizes::SMALL.pick(&mut rng))));
            }
        }
        1e9 * start.elapsed().as_secs_f64() / BLOCKS as f64
    };
    at_most("CPU time for a block", median((0..5).map(round).collect()), "ns", 25.0);
}

/// The CPU time to grow a string to `len` by exactly `step` at a time, with sampling against without.
pub fn grow_sampled<A: Allocator>(len: usize, step: usize) {
    let piece = "x".repeat(step);
    let grow = |_| {
        let (start, mut text) = (ThreadTime::now(), String::new());
        while text.len() < len {
            text.reserve_exact(step);
            black_box(&mut text).push_str(&piece);
        }
        millis(start.elapsed())
    };
    let off = median((0..5).map(grow).collect());
    A::start_sampling();
    let on = median((0..5).map(grow).collect());
    at_most("CPU time with sampling, against without", on / off, "×", 2.0);
    note("without", off, "ms");
}

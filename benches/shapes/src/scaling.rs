//! Calls whose time must not grow with the threads, the tags or the heap.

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

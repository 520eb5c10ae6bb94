//! Many threads, which take turns, wake at once, sleep or have ended.

use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;

use cpu_time::ProcessTime;
use workloads::block::Block;
use workloads::figure::{at_most, rss_mib};
use workloads::process::peak_rss;

use crate::Allocator;
use crate::blocks::{Order, Sizes, seeded};
use crate::probe::{Probe, mib, millis};

/// Threads that each allocate and free bursts under each tag, in each of several sizes.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub threads: usize,
    /// With none, the threads enter no tag.
    pub tags: usize,
    pub sizes: Sizes,
    /// Into how many bands `sizes` is cut. A burst has blocks of one band.
    pub bands: usize,
    /// The bytes in a burst, which has at least one block.
    pub burst: usize,
    /// How many bursts each tag and band gets.
    pub times: usize,
    pub order: Order,
}

impl Crowd {
    /// Runs `measure` while all the threads sleep, and then lets them end.
    pub fn parked<A: Allocator>(self, measure: impl FnOnce()) {
        let tags: Vec<A::Tag> = (0..self.tags).map(A::lasting).collect();
        let step = Barrier::new(self.threads + 1);
        let work = || {
            if tags.is_empty() {
                self.bursts();
            }
            for tag in &tags {
                A::scope(tag, || self.bursts());
            }
            step.wait();
            step.wait();
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..self.threads).map(|_| scope.spawn(work)).collect();
            step.wait();
            measure();
            step.wait();
            // The end of a scope does not wait for the threads' destructors, and a join does.
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    }

    /// Runs `measure` after the threads, which were all alive at once, have ended.
    pub fn ended<A: Allocator>(self, measure: impl FnOnce()) {
        self.parked::<A>(|| {});
        measure();
    }

    fn bursts(self) {
        let mut rng = seeded();
        let edge = |band: usize| self.sizes.at(band as f64 / self.bands as f64);
        for band in (0..self.bands).cycle().take(self.times * self.bands) {
            let mut blocks = Sizes(edge(band), edge(band + 1)).fill(self.burst, &mut rng);
            self.order.arrange(&mut blocks, &mut rng);
        }
    }
}

/// Each thread has one turn, in which it fills and frees `times` buffers, one after the other.
pub fn take_turns(threads: usize, sizes: Sizes, times: usize) {
    let (turn, done, start) = (Mutex::new(seeded()), Barrier::new(threads), ProcessTime::now());
    let work = || {
        let mut rng = turn.lock().unwrap();
        (0..times).for_each(|_| drop(black_box(vec![1u8; sizes.pick(&mut rng)])));
        drop(rng);
        done.wait();
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    at_most("peak RSS", mib(peak_rss()), "MiB", 100.0);
    at_most("CPU time", millis(start.elapsed()), "ms", 250.0);
}

/// Five times, all the threads wake at once, and each replaces the `bytes` that it holds.
pub fn wake_at_once<A: Allocator>(threads: usize, bytes: usize, sizes: Sizes, probe: Probe) {
    const WAVES: usize = 5;
    let step = Barrier::new(threads + 1);
    let work = || {
        let (mut rng, mut held) = (seeded(), Vec::new());
        for _ in 0..WAVES {
            step.wait();
            held.clear();
            held = sizes.fill(bytes, &mut rng);
        }
        step.wait();
        step.wait();
    };
    thread::scope(|scope| {
        (0..threads).for_each(|_| _ = scope.spawn(work));
        (0..=WAVES).for_each(|_| _ = step.wait());
        probe.run::<A>();
        step.wait();
    });
}

/// Who frees a sleeping thread's blocks.
#[derive(Clone, Copy, PartialEq)]
pub enum Freer {
    /// The thread itself, before it sleeps.
    Owner,
    Other,
}

/// Every second block of a sleeping thread's `bytes` is freed, and another thread allocates as much.
pub fn sleeper(bytes: usize, sizes: Sizes, freer: Freer, limit: f64) {
    let (blocks, step) = (Mutex::new(Vec::new()), Barrier::new(2));
    let replace_half = |with: &mut dyn FnMut() -> Block| {
        blocks.lock().unwrap().iter_mut().step_by(2).for_each(|block| *block = with());
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            *blocks.lock().unwrap() = sizes.fill(bytes, &mut seeded());
            if freer == Freer::Owner {
                replace_half(&mut Block::default);
            }
            step.wait();
            step.wait();
        });
        step.wait();
        if freer == Freer::Other {
            replace_half(&mut Block::default);
        }
        let mut rng = seeded();
        replace_half(&mut || Block::new(sizes.pick(&mut rng)));
        at_most("RSS", rss_mib(), "MiB", limit);
        step.wait();
    });
}

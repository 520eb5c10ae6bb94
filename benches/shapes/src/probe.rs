//! What is measured once a shape has left free memory behind. Any probe goes with any such shape.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use workloads::block::Block;
use workloads::figure::{against_peers, at_most, note, rss_mib};
use workloads::process::{address_space, firm_rss};

use crate::Allocator;
use crate::blocks::{KIB, MIB, Sizes, seeded, untouched};

/// The time that decay has to do its work.
pub const DECAY: Duration = Duration::from_secs(10);
/// The most that decay may leave above what a trim leaves, in MiB.
const DECAY_SLACK: f64 = 8.0;
/// The longest that a call may take, in milliseconds.
const STALL: f64 = 2.0;

#[derive(Clone, Copy)]
pub enum Probe {
    /// RSS as it stands, with its limit in MiB.
    AtOnce(f64),
    /// RSS after a trim, with its limit in MiB.
    Trim(f64),
    /// RSS after light work and no trim, with its limit in MiB.
    Decay(f64),
    /// The time of light work until RSS is under so many MiB.
    TimeUntil(f64),
    /// The worst call of another thread during a trim.
    TrimStall,
    /// The worst call of a thread that works while the memory decays.
    DecayStall,
    /// The worst of ten small requests a second while the memory decays.
    RequestStall,
    /// The RSS that the kernel cannot take back after no work at all, with its limit in MiB.
    Idle(f64),
    /// RSS and address space as they stand, which may be twice either peer's.
    Footprint,
}

impl Probe {
    pub fn run<A: Allocator>(self) {
        match self {
            Probe::AtOnce(limit) => at_most("RSS", rss_mib(), "MiB", limit),
            Probe::Trim(limit) => {
                A::trim();
                at_most("RSS after trim", rss_mib(), "MiB", limit);
            }
            Probe::Decay(limit) => {
                work_lightly(|elapsed| elapsed >= DECAY);
                let decayed = rss_mib();
                A::trim();
                let excess = decayed - rss_mib();
                at_most("RSS after 10 s of light work", decayed, "MiB", limit);
                at_most("of which a trim frees", excess, "MiB", DECAY_SLACK);
            }
            Probe::TimeUntil(mib) => {
                let taken = work_lightly(|elapsed| elapsed >= 4 * DECAY || rss_mib() < mib);
                let what = format!("time until under {mib} MiB (40 s: never)");
                at_most(&what, taken.as_secs_f64(), "s", DECAY.as_secs_f64());
            }
            Probe::TrimStall => trim_stall::<A>(),
            Probe::DecayStall => {
                let (start, mut worst) = (Instant::now(), Worst::default());
                while start.elapsed() < DECAY {
                    worst.serve();
                    thread::sleep(Duration::from_millis(10));
                }
                note("worst call, wall", millis(worst.wall), "ms");
                at_most("worst call, CPU", millis(worst.cpu), "ms", STALL);
                // An allocator that gives nothing back has no stall to show.
                note("RSS at the end", rss_mib(), "MiB");
            }
            Probe::RequestStall => {
                let (start, mut worst, mut rng) = (Instant::now(), Worst::default(), seeded());
                while start.elapsed() < DECAY {
                    thread::sleep(Duration::from_millis(100));
                    worst
                        .time(|| drop([(); 100].map(|()| Block::new(Sizes::SMALL.pick(&mut rng)))));
                }
                at_most("worst request of 100 blocks, CPU", millis(worst.cpu), "ms", 1.0);
                note("RSS at the end", rss_mib(), "MiB");
            }
            Probe::Idle(limit) => {
                thread::sleep(DECAY);
                at_most("RSS not lazily freed, after 10 s asleep", mib(firm_rss()), "MiB", limit);
            }
            Probe::Footprint => {
                against_peers("RSS", rss_mib(), "MiB", 2.0);
                against_peers("address space", mib(address_space()), "MiB", 2.0);
            }
        }
    }
}

/// Allocates and frees 100 KiB of small blocks a second until `is_done`, and returns the time taken.
pub fn work_lightly(mut is_done: impl FnMut(Duration) -> bool) -> Duration {
    let (start, mut rng) = (Instant::now(), seeded());
    while !is_done(start.elapsed()) {
        drop(Sizes::SMALL.fill(10 * KIB, &mut rng));
        thread::sleep(Duration::from_millis(100));
    }
    start.elapsed()
}

fn trim_stall<A: Allocator>() {
    // The flag carries no data, so relaxed accesses are enough.
    let (warm, trimmed) = (Barrier::new(2), AtomicBool::new(false));
    let (worst, trim) = thread::scope(|scope| {
        let other = scope.spawn(|| {
            Worst::default().serve();
            warm.wait();
            let mut worst = Worst::default();
            loop {
                worst.serve();
                if trimmed.load(Relaxed) {
                    return worst;
                }
            }
        });
        warm.wait();
        // A thread that has just been woken may still share its waker's core.
        thread::sleep(Duration::from_millis(20));
        let start = Instant::now();
        A::trim();
        let trim = start.elapsed();
        trimmed.store(true, Relaxed);
        (other.join().unwrap(), trim)
    });
    at_most("worst call, wall", millis(worst.wall), "ms", STALL);
    at_most("worst call, CPU", millis(worst.cpu), "ms", STALL);
    note("the trim itself", millis(trim), "ms");
}

/// The longest that one allocation or free took.
#[derive(Default)]
struct Worst {
    wall: Duration,
    cpu: Duration,
}

impl Worst {
    /// Allocates and frees blocks of every kind, and more than a thread would keep at hand.
    fn serve(&mut self) {
        for size in [64, KIB, 16 * KIB, 256 * KIB, MIB] {
            let blocks: [_; 8] = std::array::from_fn(|_| self.time(|| untouched(size)));
            for block in blocks {
                self.time(|| drop(block));
            }
        }
    }

    fn time<R>(&mut self, call: impl FnOnce() -> R) -> R {
        // Reading the CPU clock is a system call, so it stays outside the wall time.
        let (cpu, wall) = (ThreadTime::now(), Instant::now());
        let result = call();
        self.wall = self.wall.max(wall.elapsed());
        self.cpu = self.cpu.max(cpu.elapsed());
        result
    }
}

pub fn millis(time: Duration) -> f64 {
    1e3 * time.as_secs_f64()
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB as f64
}

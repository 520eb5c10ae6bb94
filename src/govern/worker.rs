//! The two threads, which sleep until a limit is passed.
//!
//! Futures have their own, so that a slow reclaimer does not keep a runaway alive.

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::table::Table;
use crate::background::{self, Name, TICK};
use crate::heap;
use crate::tracker::budget::Watcher;

pub(super) static LIMITS: Worker = Worker::new(Name::Limits, Watcher::Futures);
pub(super) static RECLAIM: Worker = Worker::new(Name::Reclaim, Watcher::Reclaimers);

pub(super) struct Worker {
    name: Name,
    /// The fork generation in which the thread was started.
    started: Table<Option<u64>>,
    /// One more than the fork generation in which the thread lives, or zero. It guards no data.
    alive_in: AtomicU64,
    watcher: Watcher,
}

/// Lasts as long as a worker's thread, which stops if the program confines itself.
struct Life {
    worker: &'static Worker,
    step: fn() -> Option<Duration>,
}

impl Life {
    fn turn(&self, due: &mut Option<Instant>) {
        self.worker.turn(self.step, due);
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.worker.alive_in.store(0, Relaxed);
        if matches!(self.worker.name, Name::Limits) {
            // Nothing else would wake the futures that are paused.
            let _ = std::panic::catch_unwind(self.step);
        }
    }
}

impl Worker {
    const fn new(name: Name, watcher: Watcher) -> Worker {
        Worker { name, started: Table::new(None), alive_in: AtomicU64::new(0), watcher }
    }

    /// Starts the thread, unless this process has it. It runs `step` at once, after each call, and
    /// after the time that `step` last returned.
    pub(super) fn start(&'static self, step: fn() -> Option<Duration>) -> io::Result<()> {
        let now = Some(heap::generation());
        if self.started.with(|started| std::mem::replace(started, now)) == now {
            return Ok(());
        }
        self.alive_in.store(heap::generation() + 1, Relaxed);
        let (life, mut due) = (Life { worker: self, step }, Some(Instant::now()));
        let spawned = background::spawn(self.name, move || {
            life.turn(&mut due);
            ControlFlow::Continue(())
        });
        spawned.map(drop).inspect_err(|_| self.started.with(|started| *started = None))
    }

    /// Whether this process has the thread. It takes no lock.
    pub(super) fn is_alive(&self) -> bool {
        self.alive_in.load(Relaxed) == heap::generation() + 1
    }

    /// Has the thread look again. It neither allocates nor waits.
    pub(super) fn call(&self) {
        self.watcher.bell().ring();
    }

    fn turn(&self, step: fn() -> Option<Duration>, due: &mut Option<Instant>) {
        let bell = self.watcher.bell();
        background::patiently(|| {
            let current = thread::current();
            if bell.thread.get().is_none_or(|known| known.id() != current.id()) {
                bell.thread.set(Some(Box::leak(Box::new(current))));
            }
        });
        // Pairs with the swap in `Bell::ring`.
        if bell.is_rung.swap(false, AcqRel) || due.is_some_and(|due| due <= Instant::now()) {
            // A waker or a reclaimer's destructor may panic. That has been printed, and ends no service.
            let rest = std::panic::catch_unwind(step).unwrap_or(Some(Duration::from_secs(1)));
            *due = rest.map(|rest| Instant::now() + rest);
        }
        if !bell.is_rung.load(Relaxed) {
            let left = due.map_or(TICK, |due| due.saturating_duration_since(Instant::now()));
            thread::park_timeout(left.min(TICK));
        }
    }
}

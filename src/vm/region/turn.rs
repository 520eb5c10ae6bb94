//! Keeping a system call and its record together, without holding a lock during the call.
//!
//! A call on a region takes a turn on its addresses, and only calls that overlap it wait. `fork`
//! waits for all turns to end, so that the child's records agree with its mappings.

#![allow(unsafe_code)]

use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{self, Extent, ForkHooks, Guard, Lock};

/// A further call waits until one of these ends.
const MAX_TURNS: usize = 64;

struct Turns {
    taken: [Extent; MAX_TURNS],
    count: usize,
    /// No turn begins while a thread is about to fork.
    forks: u32,
    sleepers: u32,
}

/// The lock is a leaf.
static TURNS: Lock<Turns> =
    Lock::new(Turns { taken: [Extent::EMPTY; MAX_TURNS], count: 0, forks: 0, sleepers: 0 });
/// What waiters sleep on. It changes under `TURNS`, which orders the data.
static BELL: AtomicU32 = AtomicU32::new(0);

/// The sole right to change the pages of an extent. It comes before every lock in their order.
pub(super) struct Turn(Extent);

impl Turn {
    pub(super) fn take(extent: Extent) -> Turn {
        let mut turns = wait_until(|turns| {
            let is_apart = |other: &Extent| other.within(extent).is_empty();
            turns.forks == 0
                && turns.count < MAX_TURNS
                && turns.taken[..turns.count].iter().all(is_apart)
        });
        let place = turns.count;
        turns.taken[place] = extent;
        turns.count += 1;
        Turn(extent)
    }

    pub(super) fn extent(&self) -> Extent {
        self.0
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let turns = &mut *TURNS.lock();
        if let Some(place) = turns.taken[..turns.count].iter().position(|it| *it == self.0) {
            turns.count -= 1;
            turns.taken.swap(place, turns.count);
        }
        turns.wake_all();
    }
}

impl Turns {
    fn wake_all(&mut self) {
        if self.sleepers > 0 {
            BELL.fetch_add(1, Relaxed);
            // No new sleeper can take an earlier one's wake-up, since the lock is still held.
            (0..std::mem::take(&mut self.sleepers)).for_each(|_| os::wake_one(&BELL));
        }
    }
}

fn wait_until(is_ready: impl Fn(&Turns) -> bool) -> Guard<'static, Turns> {
    loop {
        let mut turns = TURNS.lock();
        if is_ready(&turns) {
            return turns;
        }
        turns.sleepers += 1;
        let silent = BELL.load(Relaxed);
        drop(turns);
        os::wait(&BELL, silent);
    }
}

/// It runs just after the heap's constructor, so these hooks run outside those that take its locks.
#[used]
#[cfg_attr(all(target_os = "linux", not(loom)), unsafe(link_section = ".init_array.00102"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn constructor() {
        os::on_fork(ForkHooks { prepare, parent: resume::<false>, child: resume::<true> });
    }
    constructor
};

extern "C" fn prepare() {
    TURNS.lock().forks += 1;
    drop(wait_until(|turns| turns.count == 0));
    TURNS.hold_for_fork();
}

extern "C" fn resume<const IN_CHILD: bool>() {
    // SAFETY: the C library calls this after `prepare`, which took the lock on the same thread.
    unsafe { TURNS.release_after_fork() };
    let mut turns = TURNS.lock();
    turns.forks = if IN_CHILD { 0 } else { turns.forks - 1 };
    turns.wake_all();
}

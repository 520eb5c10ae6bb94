//! The cells in which a node keeps its budget.

use nmt_model::figures::{Budget, Limit};

use super::watch::{Watch, Watcher};
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU8, AtomicU64};
use crate::os::{Link, Lock, Solo};
use crate::tracker::cells::zeroable;

/// It is held to replace a budget, to admit a request, to tell of a crossing or to list a change, so
/// that each is one step.
pub(crate) static BUDGETS: Lock<()> = Lock::new(());

const UNLIMITED: u64 = u64::MAX;
/// The bit of `heeded` for a budget. Those below it are the watchers'.
const BY_BUDGET: u8 = 1 << Watcher::COUNT;

/// A node's budget, which any thread reads. Only `released` and `announced` need more than relaxed
/// accesses, and their users say why.
pub(crate) struct Limits {
    lowest: AtomicU64,
    bytes: [AtomicU64; 3],
    /// All bytes that were ever admitted under the hard limit. It grows under the budgets' lock.
    pub(in crate::tracker) admitted: Solo<u64>,
    /// Those of them that have since been counted or given up. Both totals wrap.
    pub(in crate::tracker) released: AtomicU64,
    pub(in crate::tracker) refusals: AtomicU64,
    /// One bit for each limit that subscribers were told is passed, and one that says whether a
    /// limit is near. It changes under that lock too.
    pub(in crate::tracker) announced: AtomicU8,
    /// How often the hard limit has come to be passed. It grows under that lock, and wraps.
    pub(in crate::tracker) passings: Solo<u32>,
    /// The watch of each [`Watcher`], which sets it while the tag is open. Closing the tag clears
    /// them.
    watches: [Link<Watch>; Watcher::COUNT],
    /// One bit for the budget and one for each watch, so that publishing tests for all of them at
    /// once.
    heeded: AtomicU8,
}

zeroable! {
    Limits { lowest, bytes, admitted, released, refusals, announced, passings, watches, heeded }
}

impl Limits {
    pub(crate) const fn new() -> Limits {
        Limits {
            lowest: AtomicU64::new(UNLIMITED),
            bytes: [const { AtomicU64::new(UNLIMITED) }; 3],
            admitted: Solo::<u64>::new(0),
            released: AtomicU64::new(0),
            refusals: AtomicU64::new(0),
            announced: AtomicU8::new(0),
            passings: Solo::<u32>::new(0),
            watches: [const { Link::none() }; Watcher::COUNT],
            heeded: AtomicU8::new(0),
        }
    }

    pub(crate) fn reset(&self) {
        self.store(Budget::unlimited());
        self.heeded.store(0, Relaxed);
        self.refusals.store(0, Relaxed);
        self.announced.store(0, Relaxed);
    }

    pub(in crate::tracker) fn set(&self, budget: Budget) {
        self.store(budget);
        self.heed(BY_BUDGET, self.any());
    }

    pub(in crate::tracker) fn watch(&self, watcher: Watcher) -> Option<&'static Watch> {
        self.watches[watcher as usize].get()
    }

    pub(in crate::tracker) fn set_watch(&self, watcher: Watcher, watch: Option<&'static Watch>) {
        self.watches[watcher as usize].set(watch);
        self.heed(1 << watcher as u8, watch.is_some());
    }

    /// Whether there is a budget or a watch.
    #[inline]
    pub(in crate::tracker) fn is_heeded(&self) -> bool {
        self.heeded.load(Relaxed) != 0
    }

    fn heed(&self, bit: u8, is_on: bool) {
        if is_on {
            self.heeded.fetch_or(bit, Relaxed);
        } else {
            self.heeded.fetch_and(!bit, Relaxed);
        }
    }

    fn store(&self, budget: Budget) {
        let limits = Limit::ALL.map(|kind| budget.limit(kind).unwrap_or(UNLIMITED));
        self.bytes.iter().zip(limits).for_each(|(limit, bytes)| limit.store(bytes, Relaxed));
        self.lowest.store(limits.into_iter().fold(UNLIMITED, u64::min), Relaxed);
    }

    pub(crate) fn get(&self) -> Budget {
        Limit::ALL.into_iter().fold(Budget::unlimited(), |it, kind| it.with(kind, self.of(kind)))
    }

    /// How many requests the hard limit has refused.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Relaxed)
    }

    /// The limit of that kind, or `u64::MAX`.
    pub(in crate::tracker) fn of(&self, kind: Limit) -> u64 {
        self.bytes[kind as usize].load(Relaxed)
    }

    #[inline]
    pub(in crate::tracker) fn any(&self) -> bool {
        self.lowest.load(Relaxed) != UNLIMITED
    }
}

crate::tracker::cells::layout! {
    .with(Key::LimitsBytes, offset_of!(Limits, bytes))
    .with(Key::LimitsRefusals, offset_of!(Limits, refusals))
}

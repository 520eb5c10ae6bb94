//! The limited futures by tag, what has become of each tag, and the shares that follow from that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Instant;

use super::rule::{Share, Shares};
use crate::govern::reclaim::Errand;
use crate::govern::tree::{InnerFirst, Key, Tree};
use crate::govern::worker::LIMITS;
use crate::tracker::budget::{Holder, Watcher};
use crate::{Limit, Tag};

/// Tells a future from all others. Newer ones have higher ones.
pub(super) type Serial = u64;

pub(super) struct Entry {
    pub serial: Serial,
    pub tag: Tag,
    pub waker: Mutex<Option<Waker>>,
    /// Its next poll must ask for a verdict. It changes under the table's lock, and a wake follows.
    pub is_summoned: AtomicBool,
}

impl Entry {
    /// If the waker's lock is held, the future is being polled, and is about to be judged anyway.
    pub(super) fn summon(&self) -> Option<Waker> {
        self.is_summoned.store(true, Relaxed);
        self.waker.try_lock().ok()?.take()
    }
}

/// What has become of a tag's futures. Those of one tag cannot be told apart, so a tag is chosen, and
/// whichever of them is polled first ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    /// It has none.
    #[default]
    None,
    Running,
    /// One must end, for the limit of the branch `by`.
    Chosen {
        by: Key,
        until: Instant,
    },
    /// That one is being dropped.
    Ending {
        serial: Serial,
        until: Instant,
    },
    /// The last has ended, and tasks that it started may still hold memory.
    Lingering {
        until: Instant,
    },
    /// One should have ended by now, but was not polled.
    Stuck,
}

impl Fate {
    fn deadline(self) -> Option<Instant> {
        match self {
            Fate::Chosen { until, .. } | Fate::Ending { until, .. } | Fate::Lingering { until } => {
                Some(until)
            }
            Fate::None | Fate::Running | Fate::Stuck => None,
        }
    }
}

/// A limit's wait for its reclaimers.
pub(super) struct Wait {
    pub errand: Errand,
    pub until: Instant,
    /// The futures that are not polled meanwhile.
    pub paused: BTreeSet<(Key, Serial)>,
}

#[derive(Default)]
pub(super) struct Stake {
    pub futures: BTreeMap<Serial, Arc<Entry>>,
    pub fate: Fate,
    /// As `shares` has it, here and in each ancestor.
    pub share: Share,
    pub shares: Shares,
    pub wait: Option<Wait>,
    /// The holder's count as it was last seen, which tells of a moment under the limit that no one saw.
    passings: u32,
}

pub(super) struct Ledger {
    pub tree: Tree<Stake>,
    deadlines: BTreeSet<(Instant, Key)>,
    /// The branches whose hard limits seem to be passed.
    passed: BTreeSet<Key>,
    /// The branches that need a review.
    pub stirred: BTreeSet<InnerFirst>,
    /// The futures to wake once the table's lock is open.
    pub wakers: Vec<Waker>,
}

pub(super) fn is_passed(holder: Holder<'_>) -> bool {
    let limit = holder.limit(Limit::Hard);
    limit != u64::MAX && holder.charged() > limit
}

impl Ledger {
    pub(super) const fn new() -> Ledger {
        Ledger {
            tree: Tree::new(Watcher::Futures),
            deadlines: BTreeSet::new(),
            passed: BTreeSet::new(),
            stirred: BTreeSet::new(),
            wakers: Vec::new(),
        }
    }

    pub(super) fn is_any_passed(&self) -> bool {
        !self.passed.is_empty()
    }

    /// Takes in the figures that have changed and the deadlines that have come. Any branch without
    /// futures at or below it may go.
    pub(super) fn catch_up(&mut self) {
        for key in self.tree.changed() {
            if self.tree.has(key) {
                self.refresh(key);
            }
        }
        while let Some(&(_, key)) = self.deadlines.first().filter(|it| it.0 <= Instant::now()) {
            let futures = &self.tree[key].futures;
            // Only one was woken, and another may have a better executor.
            self.wakers.extend(futures.values().filter_map(|entry| entry.summon()));
            self.set_fate(key, if futures.is_empty() { Fate::None } else { Fate::Stuck });
        }
    }

    /// The branch goes if nothing is left of it.
    pub(super) fn set_fate(&mut self, key: Key, fate: Fate) {
        let earlier = std::mem::replace(&mut self.tree[key].fate, fate);
        earlier.deadline().inspect(|until| _ = self.deadlines.remove(&(*until, key)));
        self.deadlines.extend(fate.deadline().map(|until| (until, key)));
        self.refresh(key);
    }

    /// Reads the figures of the branch and of its ancestors, whose shares leave out those below them.
    fn refresh(&mut self, key: Key) {
        let mut next = Some(key);
        while let Some(key) = next {
            let (old, new) = (self.tree[key].share, self.share_now(key));
            if old != new {
                self.tree[key].share = new;
                self.tree.climb(key, |stake| stake.shares.replace(key, old, new));
            }
            self.check_limit(key);
            next = self.tree.parent(key);
        }
        let stake = &self.tree[key];
        if matches!(stake.fate, Fate::Lingering { .. }) && stake.share.bytes() == 0 {
            return self.set_fate(key, Fate::None);
        }
        self.tree.prune(key, |place, stake| {
            let may_go = stake.fate == Fate::None;
            if may_go {
                self.passed.remove(&place.1);
                self.stirred.remove(&place);
            }
            may_go
        });
    }

    fn share_now(&self, key: Key) -> Share {
        let Stake { fate, share, shares, .. } = &self.tree[key];
        let below = shares.bytes().wrapping_sub(share.bytes());
        let bytes = || self.tree.watched(key).charged().saturating_sub(below);
        match fate {
            Fate::None => Share::None,
            Fate::Running => Share::Running(bytes()),
            Fate::Chosen { .. } => Share::Chosen(bytes()),
            Fate::Lingering { .. } => Share::Leaving(bytes()),
            // A free reaches this tag's gauges before the limit's, and must not seem to stay there. The
            // share may so be gone already, and is no reason to take the limit for met.
            Fate::Ending { .. } => Share::Chosen(bytes().max(share.bytes())),
            Fate::Stuck => Share::Stuck(bytes()),
        }
    }

    fn check_limit(&mut self, key: Key) {
        let holder = self.tree.watched(key).holder();
        let (is_passed, passings) =
            (holder.is_some_and(is_passed), holder.map_or(0, Holder::passings));
        if is_passed && self.passed.insert(key) {
            LIMITS.call();
        }
        if is_passed || self.passed.remove(&key) {
            self.stirred.insert(self.tree.inner_first(key));
        }
        let stake = &mut self.tree[key];
        if std::mem::replace(&mut stake.passings, passings) != passings || !is_passed {
            stake.shares.count_growth(false);
        }
    }
}

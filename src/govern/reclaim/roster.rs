//! The registered reclaimers in the order in which they are called, and the limits that call for them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::entry::{Entry, Serial};
use super::errand::Errand;
use crate::govern::table::Table;
use crate::govern::tree::{InnerFirst, Key, Tree};
use crate::govern::worker::RECLAIM;
use crate::tracker::budget::{Holder, Watcher};
use crate::{Limit, Tag};

/// A tag's place in the order. The highest is called first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// Its reclaimers freed nothing at that time, and it has not grown since. Otherwise, large tags that
    /// have nothing to give would all be called before each one that has.
    Dry(Reverse<Instant>),
    Holding(u64),
}

/// A limit that is passed.
pub(super) struct Pressure {
    due: Instant,
    /// How long it was last left alone.
    pub rest: Duration,
    pub errand: Option<Errand>,
}

#[derive(Default)]
pub(super) struct Caches {
    /// Only the handle and a call own an entry, so no closure is dropped under the table's lock.
    pub reclaimers: BTreeMap<Serial, Weak<Entry>>,
    /// The one that last freed something, with which the tag's next turn starts.
    pub first: Serial,
    /// As `order` has it, here and in each ancestor. A tag without reclaimers has none.
    rank: Option<Rank>,
    /// What the tag held when it was ranked.
    bytes: u64,
    /// The tags with reclaimers, at and below this one.
    pub order: BTreeSet<(Rank, Key)>,
    pub pressure: Option<Pressure>,
}

pub(super) struct Roster {
    pub tree: Tree<Caches>,
    /// When each limit under pressure gets its next round.
    due: BTreeSet<(Instant, InnerFirst)>,
    pub next_serial: Serial,
}

/// Runs `f` on a roster that is up to date.
pub(super) fn with<R>(f: impl FnOnce(&mut Roster) -> R) -> R {
    static ROSTER: Table<Roster> = Table::new(Roster {
        tree: Tree::new(Watcher::Reclaimers),
        due: BTreeSet::new(),
        next_serial: 0,
    });
    ROSTER.with(|roster| {
        let mut now = None;
        for key in roster.tree.changed() {
            if roster.tree.has(key) {
                let has_grown = roster.tree.watched(key).charged() > roster.tree[key].bytes;
                roster.rank(key, roster.dry_since(key).filter(|_| !has_grown));
                roster.check_limit(key, || *now.get_or_insert_with(Instant::now));
            }
        }
        f(roster)
    })
}

/// The figure above which the reclaimers under `holder` are called.
pub(super) fn threshold(holder: Holder<'_>) -> u64 {
    let kinds = if holder.follows_cgroup() { &Limit::ALL[..] } else { &[Limit::Soft, Limit::Hard] };
    kinds.iter().map(|kind| holder.limit(*kind)).fold(u64::MAX, u64::min)
}

impl Roster {
    pub(super) fn register(
        &mut self,
        tag: &Tag,
        reclaim: impl FnMut(u64) + Send + 'static,
    ) -> Arc<Entry> {
        let entry = Arc::new(Entry::new(self.next_serial, tag, Box::new(reclaim)));
        self.next_serial += 1;
        let key = self.tree.add(Holder::of(tag));
        self.tree[key].reclaimers.insert(entry.serial, Arc::downgrade(&entry));
        self.rank(key, None);
        let now = Instant::now();
        Holder::of(tag).lineage().for_each(|holder| _ = self.hasten(holder, now));
        entry
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        let Some(key) = self.tree.find(Holder::of(&entry.tag)) else { return };
        self.tree[key].reclaimers.remove(&entry.serial);
        self.rank(key, self.dry_since(key));
        self.tree.prune(key, |place, caches| {
            let may_go = caches.reclaimers.is_empty();
            if let Some(pressure) = caches.pressure.as_ref().filter(|_| may_go) {
                self.due.remove(&(pressure.due, place));
            }
            may_go
        });
    }

    fn dry_since(&self, key: Key) -> Option<Instant> {
        if let Some(Rank::Dry(Reverse(since))) = self.tree[key].rank { Some(since) } else { None }
    }

    /// Puts the tag in its place, by what it holds now unless it is dry.
    pub(super) fn rank(&mut self, key: Key, dry_since: Option<Instant>) {
        let bytes = self.tree.watched(key).charged();
        let caches = &mut self.tree[key];
        let rank = dry_since.map_or(Rank::Holding(bytes), |since| Rank::Dry(Reverse(since)));
        let (old, new) = (caches.rank, (!caches.reclaimers.is_empty()).then_some(rank));
        (caches.rank, caches.bytes) = (new, bytes);
        if old != new {
            self.tree.climb(key, |above| {
                old.inspect(|old| _ = above.order.remove(&(*old, key)));
                above.order.extend(new.map(|new| (new, key)));
            });
        }
    }

    /// Starts or ends the pressure on a limit, by its published figure.
    fn check_limit(&mut self, key: Key, now: impl FnOnce() -> Instant) {
        let is_passed =
            self.tree.watched(key).holder().is_some_and(|it| it.charged() > threshold(it));
        let (place, pressure) = (self.tree.inner_first(key), &mut self.tree[key].pressure);
        if let Some(ended) = pressure.take_if(|_| !is_passed) {
            self.due.remove(&(ended.due, place));
        } else if is_passed && pressure.is_none() {
            let due =
                pressure.insert(Pressure { due: now(), rest: Duration::ZERO, errand: None }).due;
            self.due.insert((due, place));
            RECLAIM.call();
        }
    }

    /// Has a limit's next round start at once, if it is passed and has reclaimers under it.
    pub(super) fn hasten(&mut self, holder: Holder<'_>, now: Instant) -> Option<&mut Pressure> {
        let key = self.tree.find(holder)?;
        self.check_limit(key, || now);
        self.schedule(key, now).inspect(|_| RECLAIM.call())
    }

    /// Sets the time of a limit's next round, if it is under pressure.
    pub(super) fn schedule(&mut self, key: Key, due: Instant) -> Option<&mut Pressure> {
        let place = self.tree.inner_first(key);
        let pressure = self.tree[key].pressure.as_mut()?;
        self.due.remove(&(std::mem::replace(&mut pressure.due, due), place));
        self.due.insert((due, place));
        Some(pressure)
    }

    /// The limit whose round comes next, and when.
    pub(super) fn next_due(&self) -> Option<(Key, Instant)> {
        self.due.first().map(|&(due, (_, key))| (key, due))
    }
}

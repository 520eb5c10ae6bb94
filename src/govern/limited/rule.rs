//! Whose futures must end for one limit. It knows of no clock, lock or thread.
//!
//! Each byte under the limit belongs to the share of the nearest tag above it that has limited futures,
//! or has just had some. Other bytes are in no share, and ending futures does nothing about them.

use std::collections::{BTreeMap, BTreeSet};

use crate::govern::tree::Key;

/// While a limit is passed, the futures under it may together add one part in so many of it. That lets
/// small queries start and work beside an overrun that is none of their doing.
const ALLOWANCE: u64 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Share {
    #[default]
    None,
    /// Ending the tag's futures would free it.
    Running(u64),
    /// It counts as gone when futures are chosen, but not when growth is forgotten.
    Chosen(u64),
    /// It is on its way out, and counts as gone.
    Leaving(u64),
    /// It should have gone by now, and is not counted on any more.
    Stuck(u64),
}

impl Share {
    pub(super) fn bytes(self) -> u64 {
        match self {
            Share::None => 0,
            Share::Running(bytes)
            | Share::Chosen(bytes)
            | Share::Leaving(bytes)
            | Share::Stuck(bytes) => bytes,
        }
    }

    fn running(self) -> u64 {
        if let Share::Running(bytes) = self { bytes } else { 0 }
    }

    fn chosen(self) -> u64 {
        if let Share::Chosen(bytes) = self { bytes } else { 0 }
    }

    fn leaving(self) -> u64 {
        if let Share::Leaving(bytes) = self { bytes } else { 0 }
    }
}

/// A hard limit, and what is under it.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub limit: u64,
    /// The figure may have moved while the shares were read. Each bound is used where it spares futures.
    pub least: u64,
    pub most: u64,
}

/// Amounts by tag, in order and with their sum. Zeroes are left out.
#[derive(Default)]
struct Ranking {
    order: BTreeSet<(u64, Key)>,
    sum: u64,
}

impl Ranking {
    fn replace(&mut self, key: Key, old: u64, new: u64) {
        if old != new {
            self.order.remove(&(old, key));
            self.order.extend((new > 0).then_some((new, key)));
            self.sum = self.sum.wrapping_sub(old).wrapping_add(new);
        }
    }

    fn largest(&self) -> Option<Key> {
        self.order.last().map(|(_, key)| *key)
    }
}

/// What the running shares have added since some moment.
#[derive(Default)]
struct Growth {
    /// What each share that has changed held at that moment, or when it came to be.
    starts: BTreeMap<Key, u64>,
    added: Ranking,
}

impl Growth {
    fn replace(&mut self, key: Key, old: Share, new: Share) {
        let first = if let Share::Running(bytes) = old { bytes } else { new.bytes() };
        let start = *self.starts.entry(key).or_insert(first);
        let [before, after] = [old, new].map(|share| share.running().saturating_sub(start));
        self.added.replace(key, before, after);
        if new == Share::None {
            self.starts.remove(&key);
        }
    }
}

/// The shares at and below one tag.
#[derive(Default)]
pub(super) struct Shares {
    bytes: u64,
    chosen: u64,
    leaving: u64,
    running: Ranking,
    /// It is kept while the tag's limit is passed by what stays.
    growth: Option<Box<Growth>>,
}

impl Shares {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn replace(&mut self, key: Key, old: Share, new: Share) {
        self.bytes = self.bytes.wrapping_sub(old.bytes()).wrapping_add(new.bytes());
        self.chosen = self.chosen.wrapping_sub(old.chosen()).wrapping_add(new.chosen());
        self.leaving = self.leaving.wrapping_sub(old.leaving()).wrapping_add(new.leaving());
        self.running.replace(key, old.running(), new.running());
        if let Some(growth) = &mut self.growth {
            growth.replace(key, old, new);
        }
    }

    /// Whether the limit is passed by what is not sure to leave. While the figure moves, it takes the
    /// bound that keeps the last answer, or a free of what was leaving would count twice.
    pub(super) fn is_passed(&self, reading: Reading) -> bool {
        let figure = if self.growth.is_some() { reading.most } else { reading.least };
        figure.saturating_sub(self.leaving) > reading.limit
    }

    /// The tag whose futures are the next to end, if any must.
    pub(super) fn culprit(&self, Reading { limit, least, most }: Reading) -> Option<Key> {
        let excess =
            |figure: u64| figure.saturating_sub(self.chosen + self.leaving).saturating_sub(limit);
        if excess(least) == 0 {
            None
        } else if excess(most) <= self.running.sum {
            self.running.largest()
        } else {
            self.growth.as_ref().filter(|_| self.added() > limit / ALLOWANCE)?.added.largest()
        }
    }

    /// Starts to count growth, unless it is being counted, or else forgets it.
    pub(super) fn count_growth(&mut self, is_counted: bool) {
        self.growth = is_counted.then(|| self.growth.take().unwrap_or_default());
    }

    /// What the running shares have added since counting started.
    pub(super) fn added(&self) -> u64 {
        self.growth.as_ref().map_or(0, |growth| growth.added.sum)
    }

    /// Whether the allowance is used up, and the `share` of that tag has taken some of it.
    pub(super) fn has_overdrawn(&self, key: Key, share: Share, limit: u64) -> bool {
        let start = self.growth.as_ref().and_then(|growth| growth.starts.get(&key));
        self.added() > limit / ALLOWANCE && start.is_some_and(|start| share.running() > *start)
    }
}

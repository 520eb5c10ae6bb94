//! Calling the reclaimers under one limit, each at most once, until its figure is low enough.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::entry::{Entry, Serial};
use super::roster::{self, Rank};
use crate::govern::tree::Key;
use crate::tracker::budget::Holder;

/// Calls the reclaimers under `holder`, largest tag first, until nothing is left of the `excess`. It
/// leaves out tags that were found dry after `dry_before`. Returns whether any freed something, in which
/// case the caller runs another round.
pub(super) fn run(
    holder: Holder<'_>,
    dry_before: Option<Instant>,
    excess: impl FnMut() -> u64,
) -> bool {
    let mut tags =
        Tags { holder, dry_before, last: None, seen: BTreeSet::new(), is_second_pass: false };
    let (mut demand, mut has_any_freed) = (Demand { holder, read: excess, known: None }, false);
    while let Some((key, mut serials)) = tags.next() {
        let mut has_freed = false;
        while let Some(entry) = next_entry(key, &mut serials) {
            // The key may be another tag's by now.
            let Some(mut reclaim) = entry.turn().filter(|_| holder.contains(&entry.tag)) else {
                continue;
            };
            let held = Holder::of(&entry.tag).exactly_charged();
            let excess = demand.for_tag_of(held);
            if excess == 0 {
                return has_any_freed;
            }
            let freed = entry.call(&mut reclaim, excess, held);
            drop(reclaim);
            demand.note(freed);
            if freed > 0 {
                (has_freed, has_any_freed) = (true, true);
                note_outcome(key, Some(entry.serial));
            }
            // Any excess after this is new, so it is for the next round, which starts at the largest.
            if freed >= excess {
                return true;
            }
        }
        if !has_freed {
            note_outcome(key, None);
        }
    }
    has_any_freed
}

/// Notes which of a tag's reclaimers has freed something, or that none has.
fn note_outcome(key: Key, freed_by: Option<Serial>) {
    roster::with(|roster| {
        if roster.tree.has(key) {
            roster.tree[key].first = freed_by.unwrap_or(roster.tree[key].first);
            roster.rank(key, freed_by.is_none().then(Instant::now));
        }
    });
}

/// A tag's reclaimers that have yet to be called: from its `first` on, and then the earlier ones.
type Serials = [Range<Serial>; 2];

fn next_entry(key: Key, serials: &mut Serials) -> Option<Arc<Entry>> {
    roster::with(|roster| {
        let reclaimers = roster.tree.has(key).then(|| &roster.tree[key].reclaimers)?;
        serials.iter_mut().find_map(|left| {
            let (serial, entry) = reclaimers.range(left.clone()).next()?;
            left.start = serial + 1;
            entry.upgrade()
        })
    })
}

/// A walk down an order that changes meanwhile.
struct Tags<'a> {
    holder: Holder<'a>,
    dry_before: Option<Instant>,
    last: Option<(Rank, Key)>,
    seen: BTreeSet<Key>,
    /// A second pass finds the tags that have grown past the first.
    is_second_pass: bool,
}

impl Tags<'_> {
    fn next(&mut self) -> Option<(Key, Serials)> {
        roster::with(|roster| {
            let order = &roster.tree[roster.tree.find(self.holder)?].order;
            let lowest = self.dry_before.map(|time| Rank::Dry(Reverse(time)));
            let below = |last: Option<(Rank, Key)>| {
                let rest = order.range((Unbounded, last.map_or(Unbounded, Excluded))).rev();
                let mut wanted = rest.take_while(|it| Some(it.0) >= lowest);
                wanted.find(|it| !self.seen.contains(&it.1)).copied()
            };
            self.last = below(self.last).or_else(|| {
                (!std::mem::replace(&mut self.is_second_pass, true)).then(|| below(None))?
            });
            let (_, key) = self.last?;
            self.seen.insert(key);
            let first = roster.tree[key].first;
            Some((key, [first..roster.next_serial, 0..first]))
        })
    }
}

/// How many bytes are still to be freed. Reading that asks every thread, so it is done only where it
/// can make a difference.
struct Demand<'a, F> {
    holder: Holder<'a>,
    read: F,
    known: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    excess: u64,
    gauge: u64,
    freed_since: u64,
}

impl<F: FnMut() -> u64> Demand<'_, F> {
    /// What to ask of a tag that holds `held`.
    fn for_tag_of(&mut self, held: u64) -> u64 {
        let gauge = self.holder.charged();
        if let Some(known) = self.known {
            let fall = known.gauge.saturating_sub(gauge).max(known.freed_since);
            let left = known.excess.saturating_sub(fall);
            // Nothing has moved, or the tag is asked for all that it has in any case.
            if (gauge == known.gauge && fall == 0) || left > held {
                return left;
            }
        }
        self.known.insert(Reading { excess: (self.read)(), gauge, freed_since: 0 }).excess
    }

    fn note(&mut self, freed: u64) {
        if let Some(known) = &mut self.known {
            known.freed_since += freed;
        }
    }
}

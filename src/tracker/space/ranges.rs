//! The range model: what each change does to each piece, with splits and merges.

use super::tree::{Tree, TreeNode};
use crate::os::Extent;
use crate::tracker::nodes::{Counts, TagId};

/// Who made a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Somebody else, who told `vm::record_*`.
    Recorded,
    Region,
    /// The heap, for an arena.
    Arena,
    /// The allocator, for a huge block or for metadata.
    Private,
}

/// What is known of a piece. Neighbours with equal states are one piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub tag: TagId,
    pub committed: bool,
    pub origin: Origin,
    /// Keeps nmt's mappings apart, so that releasing one never has to split a piece.
    pub mapping: u32,
}

static_assertions::const_assert!(size_of::<TreeNode<State>>() <= 48);

impl State {
    pub(crate) const fn recorded(tag: TagId, committed: bool) -> State {
        State { tag, committed, origin: Origin::Recorded, mapping: 0 }
    }

    /// Adds what `len` bytes in this state count for. A length that has wrapped takes them away.
    pub(super) fn add_to(self, counts: &mut Counts, len: usize) {
        let (reserved, committed) = match self.origin {
            Origin::Recorded | Origin::Region => {
                (&mut counts.mapped_reserved, &mut counts.mapped_committed)
            }
            Origin::Arena | Origin::Private => {
                (&mut counts.own_reserved, &mut counts.own_committed)
            }
        };
        *reserved = reserved.wrapping_add(len as u64);
        *committed = committed.wrapping_add(if self.committed { len as u64 } else { 0 });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Releases whatever is known there first.
    Reserve(State),
    Commit,
    Uncommit,
    Release,
    Retag(TagId),
    /// Makes the pieces part of the mapping with this serial number.
    Separate(u32),
    /// Gives known pieces this state.
    Become(State),
}

impl Change {
    fn outcome(self, before: Option<State>) -> Option<State> {
        match (self, before) {
            (Change::Reserve(state), _) => Some(state),
            (Change::Commit, None) => Some(State::recorded(TagId::UNTAGGED, true)),
            (Change::Release, _) | (_, None) => None,
            (Change::Commit, Some(old)) => Some(State { committed: true, ..old }),
            (Change::Uncommit, Some(old)) => Some(State { committed: false, ..old }),
            (Change::Retag(tag), Some(old)) => Some(State { tag, ..old }),
            (Change::Become(state), Some(_)) => Some(state),
            (Change::Separate(mapping), Some(old)) => Some(State { mapping, ..old }),
        }
    }
}

/// Applies `change` to every piece and gap of `extent`, in O(log n) each. `changed` is told of each
/// piece that changed, with its states before and after.
#[inline(always)]
pub(super) fn apply(
    tree: &mut Tree<State>,
    extent: Extent,
    change: Change,
    mut changed: impl FnMut(Extent, Option<State>, Option<State>),
) {
    let mut next = if let Change::Reserve(_) = change { Change::Release } else { change };
    loop {
        let mut rest = extent;
        while let Some((piece, before, after)) = &change_next(tree, &mut rest, &next) {
            changed(*piece, *before, *after);
        }
        if std::mem::replace(&mut next, change) == change {
            return;
        }
    }
}

/// Applies `change` up to the first piece of `rest` that it changes, and leaves what comes after that.
#[inline(never)]
fn change_next(
    tree: &mut Tree<State>,
    rest: &mut Extent,
    change: &Change,
) -> Option<(Extent, Option<State>, Option<State>)> {
    // A merge may extend a piece past the cursor, but only over bytes that need no change.
    while !rest.is_empty() {
        let (known, end) = match tree.next(rest.start) {
            Some((entry, state)) if entry.start <= rest.start => (Some((entry, state)), entry.end),
            next => (None, next.map_or(usize::MAX, |(entry, _)| entry.start)),
        };
        let piece = Extent { start: rest.start, end: end.min(rest.end) };
        let before = known.map(|(_, state)| state);
        let after = change.outcome(before);
        rest.start = piece.end;
        if after != before {
            if let Some((entry, state)) = known {
                cut(tree, entry, state, piece);
            }
            if let Some(state) = after {
                fill(tree, piece, state);
            }
            return Some((piece, before, after));
        }
    }
    None
}

/// Takes `hole` out of `entry`.
#[inline(never)]
fn cut(tree: &mut Tree<State>, entry: Extent, state: State, hole: Extent) {
    tree.remove(entry.start);
    for rest in [Extent { end: hole.start, ..entry }, Extent { start: hole.end, ..entry }] {
        if !rest.is_empty() {
            insert(tree, rest, state);
        }
    }
    if hole.end == entry.end {
        tree.join(entry.end, |_| false);
    }
}

/// Puts `state` in `hole`, and merges it with equal neighbours.
#[inline(never)]
fn fill(tree: &mut Tree<State>, hole: Extent, state: State) {
    let mut merged = hole;
    for address in hole.start.checked_sub(1).into_iter().chain([hole.end]) {
        if let Some((neighbour, _)) = tree.at(address).filter(|(_, other)| *other == state) {
            tree.remove(neighbour.start);
            merged.start = merged.start.min(neighbour.start);
            merged.end = merged.end.max(neighbour.end);
        }
    }
    insert(tree, merged, state);
}

/// Adds a piece, and joins it to each neighbour that differs only in being another mapping.
fn insert(tree: &mut Tree<State>, piece: Extent, state: State) {
    let alike = |other: State| (other.tag, other.committed) == (state.tag, state.committed);
    tree.insert(piece, state);
    if tree.at(piece.start.wrapping_sub(1)).is_some_and(|(_, previous)| alike(previous)) {
        tree.join(piece.start, |_| true);
    }
    tree.join(piece.end, alike);
}

/// The piece at `address`, widened over all neighbours that are committed or not as it is, and count
/// for the same open tag. `heir` gives that tag for an id.
///
/// It takes O(log n). Closing a tag can make neighbours alike without touching the model, and the
/// first call that meets such a pair joins it, in another O(log n). They stay alike from then on,
/// since a tag never opens again.
pub(super) fn widest(
    tree: &mut Tree<State>,
    address: usize,
    heir: impl Fn(TagId) -> TagId,
) -> Option<(Extent, State)> {
    let (_, state) = tree.at(address)?;
    let own_heir = heir(state.tag);
    let alike =
        |(_, it): (Extent, State)| it.committed == state.committed && heir(it.tag) == own_heir;
    loop {
        let run = tree.run(address);
        if tree.at(run.start.wrapping_sub(1)).is_some_and(alike) {
            tree.join(run.start, |_| true);
        } else if tree.at(run.end).is_some_and(alike) {
            tree.join(run.end, |_| true);
        } else {
            return Some((run, state));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    fn stocked(nodes: usize) -> Tree<State> {
        let mut tree = Tree::new();
        (0..nodes).for_each(|_| tree.stock(Box::leak(Box::new(TreeNode::blank()))));
        tree
    }

    fn region(tag: TagId, mapping: usize) -> Change {
        let mapping = mapping as u32;
        Change::Reserve(State { tag, committed: false, origin: Origin::Region, mapping })
    }

    #[test]
    fn a_lookup_does_not_visit_the_regions_that_it_merges() {
        const COUNT: usize = 2000;
        let tags = [TagId::UNTAGGED, TagId::HEAP];
        for distinct_tags in [1, 2] {
            let (mut tree, visits) = (stocked(COUNT), Cell::new(0));
            for index in 0..COUNT {
                let change = region(tags[index % distinct_tags], index);
                apply(&mut tree, Extent::at(index, 1), change, |_, _, _| {});
            }
            let heir = |_| {
                visits.set(visits.get() + 1);
                TagId::UNTAGGED
            };
            if distinct_tags > 1 {
                widest(&mut tree, 0, heir);
                visits.set(0);
            }
            assert_eq!(widest(&mut tree, COUNT / 3, heir).unwrap().0, Extent::at(0, COUNT));
            assert_eq!(visits.get(), 1);
        }
    }

    #[test]
    fn a_lookup_agrees_with_a_walk_over_the_addresses() {
        let (mut tree, mut random) = (stocked(100), fastrand::Rng::with_seed(1));
        let tags = [TagId::UNTAGGED, TagId::HEAP, TagId::METADATA];
        let heir = |tag| if tag == tags[1] { tags[0] } else { tag };
        for step in 0..5000 {
            let change = match random.u8(..12) {
                0 => Change::Release,
                1 => Change::Commit,
                2 => Change::Uncommit,
                3 => Change::Retag(tags[random.usize(..3)]),
                _ => region(tags[random.usize(..2)], step % 5),
            };
            let extent = Extent::at(random.usize(..60), random.usize(1..5));
            apply(&mut tree, extent, change, |_, _, _| {});
            let address = random.usize(..64);
            let look = |at| tree.at(at).map(|(_, it)| (it.committed, heir(it.tag)));
            let same = |at: &usize| look(*at) == look(address);
            let expected = look(address).map(|_| Extent {
                start: address - (0..address).rev().take_while(same).count(),
                end: address + (address..).take_while(same).count(),
            });
            assert_eq!(widest(&mut tree, address, heir).map(|it| it.0), expected, "step {step}");
        }
    }
}

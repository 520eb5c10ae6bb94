//! The range model: what each change does to each piece, with splits and merges.

use super::tree::{Tree, TreeNode};
use crate::os::Extent;
use crate::tracker::{Counts, TagId};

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

    /// What `len` bytes in this state add to their tag.
    pub(super) fn figures(self, len: usize) -> Counts {
        let (reserved, committed) = (len as u64, if self.committed { len as u64 } else { 0 });
        match self.origin {
            Origin::Recorded | Origin::Region => {
                Counts { mapped_reserved: reserved, mapped_committed: committed, ..Counts::ZERO }
            }
            Origin::Arena | Origin::Private => {
                Counts { own_reserved: reserved, own_committed: committed, ..Counts::ZERO }
            }
        }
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

/// Is told of each piece that changed, with its states before and after.
type Observer<'a> = dyn FnMut(Extent, Option<State>, Option<State>) + 'a;

/// Applies `change` to every piece and gap of `extent`, in O(log n) each.
pub(super) fn apply(
    tree: &mut Tree<State>,
    extent: Extent,
    change: Change,
    changed: &mut Observer,
) {
    if let Change::Reserve(_) = change {
        apply(tree, extent, Change::Release, changed);
    }
    // Merging lets a piece grow past the cursor, but only over bytes that already have the outcome.
    let mut cursor = extent.start;
    while cursor < extent.end {
        let (known, end) = match tree.next(cursor) {
            Some((entry, state)) if entry.start <= cursor => (Some((entry, state)), entry.end),
            next => (None, next.map_or(usize::MAX, |(entry, _)| entry.start)),
        };
        let piece = Extent { start: cursor, end: end.min(extent.end) };
        let before = known.map(|(_, state)| state);
        let after = change.outcome(before);
        if after != before {
            if let Some((entry, state)) = known {
                cut(tree, entry, state, piece);
            }
            if let Some(state) = after {
                fill(tree, piece, state);
            }
            changed(piece, before, after);
        }
        cursor = piece.end;
    }
}

/// Takes `hole` out of `entry`.
fn cut(tree: &mut Tree<State>, entry: Extent, state: State, hole: Extent) {
    tree.remove(entry.start);
    for rest in [Extent { end: hole.start, ..entry }, Extent { start: hole.end, ..entry }] {
        if !rest.is_empty() {
            tree.insert(rest, state);
        }
    }
}

/// Puts `state` in `hole`, and merges it with equal neighbours.
fn fill(tree: &mut Tree<State>, hole: Extent, state: State) {
    let mut merged = hole;
    for address in hole.start.checked_sub(1).into_iter().chain([hole.end]) {
        if let Some((neighbour, _)) = tree.at(address).filter(|(_, other)| *other == state) {
            tree.remove(neighbour.start);
            merged.start = merged.start.min(neighbour.start);
            merged.end = merged.end.max(neighbour.end);
        }
    }
    tree.insert(merged, state);
}

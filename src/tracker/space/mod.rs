//! The address space: what is mapped, for whom, and which code lies in it.
//!
//! One lock covers the range model, the code map, the bootstrap ledger and the metadata arena, since
//! the model lives in the arena and the arena is recorded in the model. Events about ranges and code
//! are emitted under it, so subscribers see them in the order in which they took effect.

mod arena;
mod branch;
mod code;
mod ledger;
mod metadata;
mod ranges;
pub(crate) mod slab;
mod text;
mod tree;
mod zeroable;

pub(crate) use code::Code;
pub use code::Kind;
pub(crate) use ledger::LedgerUse;
pub(crate) use metadata::{keep, keep_named, zeroed};
pub(crate) use ranges::{Change, Origin, State};
pub(crate) use text::{SharedText, Text};
pub(crate) use zeroable::{Zeroable, zeroable};

use super::events::{self, Notice, RangeEffect};
use super::{Counts, TagId, tags};
use crate::os::{Errno, Extent, Lock, Solo};
use arena::Arena;
use ledger::Ledger;
use tree::Tree;

/// Nodes that one change can need, besides one for each gap that it fills.
const NODES_PER_CHANGE: usize = 3;

pub(crate) static SPACE: Lock<Space> = Lock::new(Space {
    ranges: Tree::new(),
    code: Tree::new(),
    ledger: Ledger::new(),
    arena: Arena::new(),
    mappings: 0,
});

pub(crate) struct Space {
    ranges: Tree<State>,
    code: Tree<Code>,
    ledger: Ledger,
    arena: Arena,
    /// The serial number of the latest mapping that nmt made.
    mappings: u32,
}

impl Space {
    /// Records a change that somebody else made to a mapping of theirs. Returns false, and changes
    /// nothing, if it overlaps a mapping that nmt made.
    ///
    /// Until the metadata arena exists it goes to the ledger, and nmt has no mappings.
    pub(crate) fn record_foreign(&mut self, extent: Extent, change: Change) -> Result<bool, Errno> {
        if !self.arena.exists() {
            if self.ledger.append(extent, change) {
                return Ok(true);
            }
            self.start().inspect_err(|_| self.ledger.count_lost())?;
        }
        let overlaps =
            |space: &Space| space.pieces(extent).any(|(_, it)| it.origin != Origin::Recorded);
        if overlaps(self) {
            return Ok(false);
        }
        // If the record is stale, the kernel may put new metadata right there.
        let mappings = self.mappings;
        self.prepare(extent, change)?;
        if self.mappings != mappings && overlaps(self) {
            return Ok(false);
        }
        self.record(extent, change);
        Ok(true)
    }

    /// Makes sure that `record` cannot run out of metadata for this change.
    pub(crate) fn prepare(&mut self, extent: Extent, change: Change) -> Result<(), Errno> {
        let gaps = if change == Change::Commit { self.pieces(extent).count() } else { 0 };
        self.stock_ranges(NODES_PER_CHANGE + gaps)
    }

    /// The state of a new mapping, which merges with no other.
    pub(crate) fn new_mapping(&mut self, tag: TagId, origin: Origin, committed: bool) -> State {
        self.mappings = self.mappings.wrapping_add(1);
        State { tag, committed, origin, mapping: self.mappings }
    }

    /// Applies a change, moves the figures and emits the events.
    ///
    /// It follows `prepare`, unless it releases a whole mapping, which needs no metadata.
    pub(crate) fn record(&mut self, extent: Extent, change: Change) {
        let own_reserve = matches!(change, Change::Reserve(it) if it.origin != Origin::Recorded);
        if own_reserve || matches!(change, Change::Uncommit | Change::Release) {
            code::evict(&mut self.code, extent);
        }
        let code = &mut self.code;
        ranges::apply(&mut self.ranges, extent, change, &mut |piece, before, after| {
            if after.is_none() {
                code::evict(code, piece);
            }
            announce(piece, before, after);
            account(piece, before, after);
        });
    }

    /// Records that the committed mapping `from` is now `to`. It follows `prepare`.
    pub(crate) fn record_remap(&mut self, from: Extent, to: Extent) {
        let Some((_, state)) = self.pieces(from).next() else { return };
        let kept = if from.start == to.start { from.len().min(to.len()) } else { 0 };
        for extent in [from, to] {
            code::evict(&mut self.code, Extent { start: extent.start + kept, ..extent });
        }
        ranges::apply(&mut self.ranges, from, Change::Release, &mut |_, _, _| {});
        if self.pieces(to).next().is_some() {
            self.record(to, Change::Release);
        }
        ranges::apply(&mut self.ranges, to, Change::Reserve(state), &mut |_, _, _| {});
        events::emit_for(state.tag, |node| Notice::Remap { from, to, node });
        let mut growth = state.figures(to.len());
        growth += &-state.figures(from.len());
        tags::apply(state.tag, &growth);
    }

    /// The known pieces of `extent`, by address, cut at its ends.
    pub(crate) fn pieces(&self, extent: Extent) -> impl Iterator<Item = (Extent, State)> {
        self.ranges.overlapping(extent).map(move |(piece, state)| (piece.within(extent), state))
    }

    /// The piece that holds `address`.
    pub(crate) fn piece_at(&self, address: usize) -> Option<(Extent, State)> {
        self.ranges.at(address)
    }

    pub(crate) fn piece_count(&self) -> usize {
        self.ranges.len()
    }

    pub(crate) fn ledger_use(&self) -> LedgerUse {
        self.ledger.usage()
    }
}

/// Replays the ledger, if it is still in use, so that the figures and the model are up to date.
pub(crate) fn catch_up() {
    // Pairs with the store below. It spares `Tag::usage` the space lock.
    if CAUGHT_UP.acquire() == 0 && SPACE.lock().start().is_ok() {
        CAUGHT_UP.release(1);
    }
}

static CAUGHT_UP: Solo<u8> = Solo::<u8>::new(0);

/// Every address.
pub(crate) const EVERYWHERE: Extent = Extent { start: 0, end: usize::MAX };

fn announce(extent: Extent, before: Option<State>, after: Option<State>) {
    let emit = |effect, tag| events::emit_for(tag, |node| Notice::Range { effect, extent, node });
    match (before, after) {
        (None, Some(new)) => {
            emit(RangeEffect::Reserved, new.tag);
            if new.committed {
                emit(RangeEffect::Committed, new.tag);
            }
        }
        (Some(old), None) => emit(RangeEffect::Released, old.tag),
        (Some(old), Some(new)) if old.tag != new.tag => {
            events::emit_retag(extent, old.tag, new.tag, new.committed);
        }
        (Some(old), Some(new)) if old.committed != new.committed => {
            let effect =
                if new.committed { RangeEffect::Committed } else { RangeEffect::Uncommitted };
            emit(effect, new.tag);
        }
        _ => {}
    }
}

fn account(extent: Extent, before: Option<State>, after: Option<State>) {
    let figures = |state: Option<State>| state.map_or(Counts::ZERO, |it| it.figures(extent.len()));
    let (lost, mut gained) = (-figures(before), figures(after));
    match (before, after) {
        // The loss comes first, so that a common ancestor's peak does not see the bytes twice.
        (Some(old), Some(new)) if old.tag != new.tag => {
            tags::apply(old.tag, &lost);
            tags::apply(new.tag, &gained);
        }
        (Some(State { tag, .. }), _) | (_, Some(State { tag, .. })) => {
            gained += &lost;
            tags::apply(tag, &gained);
        }
        (None, None) => {}
    }
}

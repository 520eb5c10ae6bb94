//! The range model and the code map, with the figures and events that follow from each change.

use nmt_model::report::LedgerUse;

use super::arena::MetadataArena;
use super::ledger::BootstrapLedger;
use super::ranges::{self, Change, Origin, State};
use super::tree::Tree;
use crate::os::{Extent, Lock};
use crate::tracker::cells::text::SharedText;
use crate::tracker::code::Code;
use crate::tracker::counting;
use crate::tracker::nodes::{Counts, TagId};
use crate::tracker::notices::{self, Notice, RangeEffect};

/// Nodes that one change can need, besides one for each gap that it fills.
pub(super) const NODES_PER_CHANGE: usize = 3;

pub(crate) static SPACE: Lock<Space> = Lock::new(Space {
    ranges: Tree::new(),
    code: Tree::new(),
    ledger: BootstrapLedger::new(),
    arena: MetadataArena::new(),
    mappings: 0,
    promised: 0,
    arrivals: 0,
});

/// A reference to it proves that the space lock is held.
pub(crate) struct Space {
    pub(super) ranges: Tree<State>,
    pub(super) code: Tree<Code>,
    pub(super) ledger: BootstrapLedger,
    pub(super) arena: MetadataArena,
    /// The serial number of the latest mapping that nmt made.
    pub(super) mappings: u32,
    /// Range nodes of the stock that are set aside for promises.
    pub(super) promised: usize,
    /// How often code has been added or moved.
    pub(super) arrivals: u64,
}

impl Space {
    /// A serial number for a mapping, which keeps it from merging with any other.
    pub(crate) fn new_serial(&mut self) -> u32 {
        self.mappings = self.mappings.wrapping_add(1);
        self.mappings
    }

    /// The state of a new mapping, which merges with no other.
    pub(crate) fn new_mapping(&mut self, tag: TagId, origin: Origin, committed: bool) -> State {
        State { tag, committed, origin, mapping: self.new_serial() }
    }

    /// Applies a change, moves the figures and emits the events.
    ///
    /// It follows `prepare`, unless it releases a whole mapping, which needs no metadata.
    #[inline(never)]
    pub(crate) fn record(&mut self, extent: Extent, change: Change) {
        let own_reserve = matches!(change, Change::Reserve(it) if it.origin != Origin::Recorded);
        if own_reserve || matches!(change, Change::Uncommit | Change::Release) {
            evict(&mut self.code, extent);
        }
        let code = &mut self.code;
        ranges::apply(&mut self.ranges, extent, change, |piece, before, after| {
            if after.is_none() {
                evict(code, piece);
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
            evict(&mut self.code, Extent { start: extent.start + kept, ..extent });
        }
        ranges::apply(&mut self.ranges, from, Change::Release, |_, _, _| {});
        if self.pieces(to).next().is_some() {
            self.record(to, Change::Release);
        }
        ranges::apply(&mut self.ranges, to, Change::Reserve(state), |_, _, _| {});
        notices::emit_for(state.tag, |node| Notice::Remap { from, to, node });
        let mut growth = Counts::ZERO;
        state.add_to(&mut growth, to.len().wrapping_sub(from.len()));
        counting::apply(state.tag, &growth);
    }

    /// The known pieces of `extent`, by address, cut at its ends.
    pub(crate) fn pieces(&self, extent: Extent) -> impl Iterator<Item = (Extent, State)> {
        self.ranges.overlapping(extent).map(move |(piece, state)| (piece.within(extent), state))
    }

    /// The piece that holds `address`.
    pub(crate) fn piece_at(&self, address: usize) -> Option<(Extent, State)> {
        self.ranges.at(address)
    }

    /// The range at `address` as users see it, which may be many pieces. See [`ranges::widest`].
    pub(crate) fn range_at(
        &mut self,
        address: usize,
        heir: impl Fn(TagId) -> TagId,
    ) -> Option<(Extent, State)> {
        ranges::widest(&mut self.ranges, address, heir)
    }

    pub(crate) fn piece_count(&self) -> usize {
        self.ranges.len()
    }

    pub(crate) fn ledger_use(&self) -> LedgerUse {
        self.ledger.usage()
    }
}

/// Every address.
pub(crate) const EVERYWHERE: Extent = Extent { start: 0, end: usize::MAX };

// `announce` and `account` are not inlined, so that an allocation needs stack for only one at a time.
#[inline(never)]
fn announce(extent: Extent, before: Option<State>, after: Option<State>) {
    let emit = |effect, tag| notices::emit_for(tag, |node| Notice::Range { effect, extent, node });
    match (before, after) {
        (None, Some(new)) => {
            emit(RangeEffect::Reserved, new.tag);
            if new.committed {
                emit(RangeEffect::Committed, new.tag);
            }
        }
        (Some(old), None) => emit(RangeEffect::Released, old.tag),
        (Some(old), Some(new)) if old.tag != new.tag => {
            notices::emit_retag(extent, old.tag, new.tag, new.committed);
        }
        (Some(old), Some(new)) if old.committed != new.committed => {
            let effect =
                if new.committed { RangeEffect::Committed } else { RangeEffect::Uncommitted };
            emit(effect, new.tag);
        }
        _ => {}
    }
}

#[inline(never)]
fn account(extent: Extent, before: Option<State>, after: Option<State>) {
    let mut change = Counts::ZERO;
    if let Some(old) = before {
        old.add_to(&mut change, extent.len().wrapping_neg());
        // The loss comes first, so that a common ancestor's peak does not see the bytes twice.
        if after.is_none_or(|new| new.tag != old.tag) {
            counting::apply(old.tag, &change);
            change = Counts::ZERO;
        }
    }
    if let Some(new) = after {
        new.add_to(&mut change, extent.len());
        counting::apply(new.tag, &change);
    }
}

/// Removes all code that overlaps `extent`.
#[allow(unsafe_code)]
#[inline(never)]
pub(super) fn evict(map: &mut Tree<Code>, extent: Extent) {
    loop {
        let Some((entry, code)) = map.overlapping(extent).next() else { return };
        map.remove(entry.start);
        notices::emit(Notice::CodeRemoved { extent: entry, code });
        // SAFETY: `add_code` left these references in the entry, which was removed just now.
        unsafe {
            drop(SharedText::from_raw(code.name));
            code.listing.inspect(|listing| listing.retire());
        }
    }
}

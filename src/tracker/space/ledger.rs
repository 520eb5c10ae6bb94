//! The bootstrap ledger: records that arrive before there is metadata to keep them in.
//!
//! It is a static with 64 entries. The first call that needs metadata maps the arena, appends that reserve
//! and commit, and replays the ledger in order, all under the space lock.

use nmt_model::report::LedgerUse;

use super::ranges::Change;
use crate::os::Extent;

pub(super) const CAPACITY: usize = 64;
/// Kept for the metadata arena's own reserve and commit.
const KEPT: usize = 2;

pub(super) struct BootstrapLedger {
    records: [Option<(Extent, Change)>; CAPACITY],
    used: usize,
    lost: u64,
}

impl BootstrapLedger {
    pub(super) const USED_OFFSET: usize = memoffset::offset_of!(Self, used);

    pub(super) const fn new() -> BootstrapLedger {
        BootstrapLedger { records: [None; CAPACITY], used: 0, lost: 0 }
    }

    /// Returns false if it is full.
    pub(super) fn append(&mut self, extent: Extent, change: Change) -> bool {
        let has_room = self.used < CAPACITY - KEPT;
        if has_room {
            self.append_own(extent, change);
        }
        has_room
    }

    /// For the records of the metadata arena, which come last.
    pub(super) fn append_own(&mut self, extent: Extent, change: Change) {
        self.records[self.used] = Some((extent, change));
        self.used += 1;
    }

    /// Gives a record once, and never again.
    pub(super) fn take(&mut self, index: usize) -> Option<(Extent, Change)> {
        self.records[index].take()
    }

    pub(super) fn count_lost(&mut self) {
        self.lost += 1;
    }

    pub(super) fn usage(&self) -> LedgerUse {
        LedgerUse { used: self.used, capacity: CAPACITY, lost: self.lost }
    }
}

//! How much idle memory is kept. This is policy alone: it makes no system call.
//!
//! After a first spike, little. When memory that was given back is soon needed again, the program
//! cycles, and that much more is kept from then on. What stays idle for three seconds goes back.

use std::time::Duration;

const BASE: usize = 16 << 20;
/// What decay leaves.
const FLOOR: usize = 2 << 20;
/// A little under a second, so that a caller who comes each second never misses one.
pub(super) const EPOCH: Duration = Duration::from_millis(900);
/// After this many epochs without a purge, needing memory again is no cycle.
const MEMORY: u32 = 10;

pub(super) struct Retention {
    learned: usize,
    recently_purged: usize,
    epochs_since_purge: u32,
    /// The least that was idle in this epoch and in the two before it.
    lows: [usize; 3],
    /// Idle bytes that the last purge could not free, and that it is no use trying again for.
    stuck: usize,
}

impl Retention {
    pub(super) const fn new() -> Retention {
        Retention { learned: 0, recently_purged: 0, epochs_since_purge: 0, lows: [0; 3], stuck: 0 }
    }

    pub(super) fn allowance(&self, in_use: usize) -> usize {
        BASE + in_use / 4 + self.learned
    }

    /// How much to purge now. It overshoots, so that purges are few and large.
    pub(super) fn excess(&self, idle: usize, in_use: usize) -> usize {
        let allowance = self.allowance(in_use);
        if idle > allowance.max(self.stuck + BASE / 2) { idle - allowance + BASE / 2 } else { 0 }
    }

    pub(super) fn note_purge(&mut self, bytes: usize) {
        self.recently_purged += bytes;
        self.epochs_since_purge = 0;
    }

    pub(super) fn note_stuck(&mut self, idle: usize) {
        self.stuck = idle;
    }

    /// Memory was taken into use, `fresh` bytes of it newly committed, and `idle` bytes are left.
    pub(super) fn note_use(&mut self, fresh: usize, idle: usize) {
        let again = fresh.min(self.recently_purged);
        self.recently_purged -= again;
        self.learned += again;
        self.lows[0] = self.lows[0].min(idle);
        self.stuck = self.stuck.min(idle);
    }

    /// Ends an epoch, and returns how much has been idle for too long.
    pub(super) fn expire(&mut self, idle: usize, epochs: u32) -> usize {
        self.epochs_since_purge = self.epochs_since_purge.saturating_add(epochs);
        if self.epochs_since_purge > MEMORY {
            self.recently_purged = 0;
        }
        let expired = self.lows.into_iter().fold(idle, usize::min).saturating_sub(FLOOR);
        self.lows = [idle, self.lows[0], self.lows[1]].map(|low| low - expired);
        self.learned = self.learned.saturating_sub(expired);
        expired
    }
}

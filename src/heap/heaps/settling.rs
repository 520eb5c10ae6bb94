//! Keeping what a thread has not published small, however many tags it uses.
//!
//! The fast paths count only in *active* accounts, and the others have published everything. Whenever
//! the thread has spent its credit it *settles*: it adds up what the active ones owe the gauges,
//! publishes that if it is much, and gets as much new credit as is left of [`MAX_LAG`]. An account that
//! has counted nothing since the last time stops being active, so the work follows the tags in use.

use super::account::Account;
use super::heap::MAX_ACTIVE;
use super::held::Held;
use crate::tracker::{Batch, MAX_LAG, budget};

/// Less than this stays unpublished. A thread in a steady state then writes no gauge, which all share.
const TOLERATED: u64 = MAX_LAG / 4;
/// So many calls on one credit mean tiny blocks, whose labels take a good part of their time.
const BUSY: u32 = 1024;

/// Makes the next allocation for a tag that is near a limit ask the budgets.
#[inline]
fn close_gate_if_near(account: &Account) {
    if account.shard.node().is_some_and(budget::is_near) {
        account.shard.gate().set(0);
    }
}

impl Held {
    /// Puts an account of this heap within reach of the fast paths. `current` stays there.
    #[inline(always)]
    pub(super) fn activate(&self, account: &'static Account, current: &Account) {
        if !account.is_active() {
            if self.active_count.get() as usize == MAX_ACTIVE {
                self.deactivate_all(Some(current));
            }
            let count = self.active_count.get();
            self.active[count as usize % MAX_ACTIVE].set(Some(account));
            self.active_count.set(count + 1);
            account.place.set(count + 1);
            close_gate_if_near(account);
        }
        self.hand_for(account.shard.tag()).set(Some(account));
    }

    /// The caller publishes the account. The last active one takes its place.
    #[inline]
    pub(super) fn deactivate(&self, account: &Account) {
        let Some(place) = account.place.get().checked_sub(1) else { return };
        self.active_count.sub(1);
        let last = self.active[self.active_count.get() as usize % MAX_ACTIVE].get();
        self.active[place as usize % MAX_ACTIVE].set(last);
        last.inspect(|last| last.place.set(place + 1));
        account.place.set(0);
        account.streak.set(0);
        let hand = self.hand_for(account.shard.tag());
        if hand.get().is_some_and(|it| std::ptr::eq(it, account)) {
            hand.set(None);
        }
    }

    /// It is not for an intruder.
    #[inline(never)]
    pub(super) fn deactivate_all(&self, except: Option<&Account>) {
        self.review(true, |account| except.is_some_and(|it| std::ptr::eq(it, account)));
    }

    /// Goes through the active accounts, and deactivates those that `stays` does not pick.
    #[inline(always)]
    fn review(&self, publish_all: bool, stays: impl Fn(&Account) -> bool) {
        let mut batch = Batch::new();
        // From the end, since a deactivation moves the last one.
        for place in (0..self.active_count.get() as usize).rev() {
            let Some(account) = self.active[place % MAX_ACTIVE].get() else { continue };
            let stays = stays(account);
            let has_grown = (publish_all || !stays) && account.shard.publish_in(&mut batch);
            if has_grown && stays {
                close_gate_if_near(account);
            }
            if !stays {
                account.shard.fold_if_due();
                self.deactivate(account);
            }
        }
    }

    /// Makes the gauges exact as far as this heap goes.
    pub(super) fn publish(&self) {
        self.review(true, |_| true);
    }

    /// For the heap's thread. Returns how much it may allocate from here on, and how much it may free.
    pub(super) fn settle(&self, current: &Account) -> u64 {
        let owed = self.active().fold(0, |sum: u64, it| sum.saturating_add(it.shard.error()));
        let calls = current.shard.traffic().wrapping_sub(current.traffic.get());
        self.review(owed > TOLERATED, |account| {
            account.shard.fold_if_due();
            let before = account.traffic.get();
            account.traffic.set(account.shard.traffic());
            account.traffic.get() != before || std::ptr::eq(account, current)
        });
        if current.is_active() {
            let longer = current.streak.get().saturating_add((calls >= BUSY).into());
            current.streak.set(if self.active_count.get() == 1 { longer } else { 0 });
        }
        MAX_LAG - if owed > TOLERATED { 0 } else { owed }
    }
}

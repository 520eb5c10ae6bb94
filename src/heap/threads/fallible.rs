//! When a thread may use its credit inside `fallible`.
//!
//! Credit is never more than a shard's lag allows. So while no limit above a tag is *near*, the
//! budgets would admit every block that its credit does, and need not be asked. A thread's credit is
//! *vetted* if all of it was given so, and no limit has come near since. Inside `fallible`, a thread
//! whose credit is not vetted is kept off the fast paths.

use super::{Thread, thread};
use crate::heap::heaps::MyAccount;
use crate::tracker::budget::{self, Nearings, ON_NEARING};

impl Thread {
    #[inline]
    pub(in crate::heap) fn is_fallible(&self) -> bool {
        self.fallible.get()
    }

    /// Whether the budgets must be asked for each block.
    #[inline(always)]
    pub(super) fn must_ask(&self) -> bool {
        self.fallible.get() && self.vetted.get() != Nearings::now()
    }

    /// Sets whether hard limits may refuse this thread's allocations, and returns what it was.
    #[inline(always)]
    pub(crate) fn set_fallible(&self, fallible: bool) -> bool {
        let was = self.fallible.replace(fallible);
        if self.must_ask() || self.lease.get().is_diverted() {
            reroute();
        }
        was
    }

    /// Call it, under no lock, before an account that a budget may apply to gets credit to allocate.
    #[inline]
    pub(in crate::heap) fn vet(&self, account: MyAccount) {
        if self.fallible.get() || self.vetted.get() != Nearings::NEVER {
            self.vet_now(account);
        }
    }

    fn vet_now(&self, account: MyAccount) {
        static REROUTE: fn() = reroute;
        let is_near = || account.shard.node().is_some_and(budget::is_near);
        if is_near() {
            self.vetted.set(Nearings::NEVER);
        } else if self.must_ask() && self.has_asked_enough() {
            ON_NEARING.set(Some(&REROUTE));
            account.heap().give_up_credit();
            // That has published the thread's lags, which may have brought a limit near.
            let now = Nearings::now();
            self.vetted.set(if is_near() { Nearings::NEVER } else { now });
        }
        if self.fallible.get() {
            reroute();
        }
    }

    /// True once in 256 times. A thread that takes turns between a tag near its limit and one far
    /// from it would otherwise lose all its credit at each turn.
    fn has_asked_enough(&self) -> bool {
        self.times_asked.replace(self.times_asked.get().wrapping_add(1)) == 0
    }
}

#[cold]
#[inline(never)]
fn reroute() {
    thread().route(thread().current());
}

//! When a thread may use its credit inside `fallible`.
//!
//! Credit is never more than a thread's lag allows. So while no limit above a tag is *near*, the
//! budgets would admit every block that the credit does, and need not be asked. A thread is *vetted* if
//! all its open gates were opened so, and no limit has come near since. Inside `fallible`, a thread
//! that is not vetted is kept off the fast paths.

use super::{Caller, Thread, thread};
use crate::heap::heaps::{MyAccount, MyHeap};
use crate::tracker::budget::{self, Nearings, ON_NEARING};

/// Sets whether hard limits may refuse this thread's allocations, and returns what it was.
#[inline(always)]
pub(crate) fn set_fallible(fallible: bool) -> bool {
    set_fallible_for::<Caller>(fallible)
}

#[inline(never)]
#[expect(clippy::extra_unused_type_parameters, reason = "see `Caller`")]
extern "C" fn set_fallible_for<C>(fallible: bool) -> bool {
    let thread = thread();
    let was = thread.fallible.replace(fallible);
    if thread.must_ask() || thread.lease.get().is_diverted() {
        return reroute_and_return(was);
    }
    was
}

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

    /// Call it, under no lock, before the gate of an account opens.
    #[inline]
    pub(in crate::heap) fn vet(&self, heap: MyHeap, account: MyAccount) {
        if self.fallible.get() || self.vetted.get() != Nearings::NEVER {
            self.vet_now(heap, account);
        }
    }

    fn vet_now(&self, heap: MyHeap, account: MyAccount) {
        static REROUTE: fn() = reroute;
        let is_near = || account.shard.node().is_some_and(budget::is_near);
        if is_near() {
            self.vetted.set(Nearings::NEVER);
        } else if self.must_ask() && self.has_asked_enough() {
            ON_NEARING.set(Some(&REROUTE));
            heap.close_gates();
            heap.publish();
            // That may have brought a limit near.
            let now = Nearings::now();
            self.vetted.set(if is_near() { Nearings::NEVER } else { now });
        }
        if self.fallible.get() {
            reroute();
        }
    }

    /// True once in 256 times. A thread that takes turns between a tag near its limit and one far
    /// from it would otherwise close all its gates at each turn.
    fn has_asked_enough(&self) -> bool {
        self.times_asked.replace(self.times_asked.get().wrapping_add(1)) == 0
    }
}

#[cold]
#[inline(never)]
fn reroute() {
    thread().route(thread().current());
}

/// As a tail call, it spares the usual case a stack frame.
#[cold]
#[inline(never)]
extern "C" fn reroute_and_return(was: bool) -> bool {
    reroute();
    was
}

//! When a thread may use its credit inside `fallible`.
//!
//! Credit is never more than a thread's lag allows. So while no limit above a tag is *near*, the
//! budgets would admit every block that the credit does, and need not be asked. A thread is *vetted* if
//! all its open gates were opened so, and no limit has come near since. Inside `fallible`, a thread
//! that is not vetted is kept off the fast paths.

use super::{Caller, Thread, thread};
use crate::heap::heaps::{MyAccount, MyHeap};
use crate::os;
use crate::tracker::budget::{self, Nearings, ON_NEARING};
use std::sync::atomic::AtomicU32;

/// The call of `fallible` that a thread entered last, if any, by the address of its [`Witness`].
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Fallible(usize);

impl Fallible {
    pub(crate) const NO: Fallible = Fallible(0);
}

/// A word in the frame of a call of `fallible`. A stackful coroutine can leave its thread inside that
/// call, and the word then tells that the thread is running something else.
pub(crate) struct Witness(AtomicU32);

impl Witness {
    const RUNNING: u32 = 0x6e6d_74fa;
    /// No supported system has smaller pages.
    const PAGE: usize = 4096;
    /// A caller further below the word than this is taken to be on another stack.
    const DEEPEST: usize = 16 << 20;

    #[inline(always)]
    pub(crate) fn new() -> Witness {
        Witness(AtomicU32::new(Witness::RUNNING))
    }

    #[inline(always)]
    pub(crate) fn call(&self) -> Fallible {
        Fallible(std::ptr::from_ref(self).expose_provenance())
    }
}

impl Drop for Witness {
    #[inline(always)]
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: it is this value's own word. Only the kernel reads it, which the compiler cannot see.
        unsafe { self.0.as_ptr().write_volatile(0) };
    }
}

/// Sets whether hard limits may refuse this thread's allocations, and returns what it was.
#[inline(always)]
pub(crate) fn set_fallible(fallible: Fallible) -> Fallible {
    set_fallible_for::<Caller>(fallible)
}

#[inline(never)]
#[expect(clippy::extra_unused_type_parameters, reason = "see `Caller`")]
extern "C" fn set_fallible_for<C>(fallible: Fallible) -> Fallible {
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
        self.fallible.get() != Fallible::NO
    }

    /// Whether the running code is inside that call: the call has not ended, and its frame lies above
    /// with no guard page in between. It makes system calls, so it is asked only before a refusal.
    #[cold]
    #[inline(never)]
    pub(in crate::heap) fn can_take_refusal(&self) -> bool {
        let local = 0u32;
        let (here, witness) = ((&raw const local).expose_provenance(), self.fallible.get().0);
        let is_readable = |address| os::holds(address, 0).is_some();
        if cfg!(loom) || !is_readable(here) {
            return true;
        }
        witness.wrapping_sub(here) < Witness::DEEPEST
            && os::holds(witness, Witness::RUNNING) == Some(true)
            && (here..witness).step_by(Witness::PAGE).skip(1).all(is_readable)
    }

    /// Whether the budgets must be asked for each block.
    #[inline(always)]
    pub(super) fn must_ask(&self) -> bool {
        self.is_fallible() && self.vetted.get() != Nearings::now()
    }

    /// Call it, under no lock, before the gate of an account opens.
    #[inline]
    pub(in crate::heap) fn vet(&self, heap: MyHeap, account: MyAccount) {
        if self.is_fallible() || self.vetted.get() != Nearings::NEVER {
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
        if self.is_fallible() {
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
extern "C" fn reroute_and_return(was: Fallible) -> Fallible {
    reroute();
    was
}

//! Switching the current tag.
//!
//! The thread has a hold on its current account, and each [`Restore`] on the one that it brings back.
//! Holds only move, so guards that are dropped in any order keep every account that they need.

use super::{DIVERTED, Thread, thread};
use crate::heap::spans::{Account, NO_ACCOUNT, STARVED};
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId};
use std::marker::PhantomData;

/// In a guard's lease: the heap was borrowed after the thread's exit, and goes back with the guard.
const BORROWED: u64 = 2;
/// In a guard's lease: the tag got no account, and the thread perhaps no heap. The bits from
/// [`WANTED_SHIFT`] on then hold the tag that the thread wanted before, with its reference.
const UNSERVED: u64 = 4;
const WANTED_SHIFT: u32 = 36;
/// A guard's lease that no thread has.
const INERT: u64 = u64::MAX;

/// Brings back the previous tag when it is dropped, on the thread that made it.
pub(crate) struct Restore {
    previous: &'static Account,
    lease: u64,
    not_send: PhantomData<*const ()>,
}

impl Restore {
    #[inline(always)]
    fn new(previous: &'static Account, lease: u64) -> Restore {
        Restore { previous, lease, not_send: PhantomData }
    }
}

impl Thread {
    #[inline(always)]
    pub(crate) fn enter(&self, tag: &Tag) -> Restore {
        match self.heap.get().find(tag.known_id()) {
            Some(account) => Restore::new(self.account.replace(account), self.lease.get()),
            None => enter_slowly(tag),
        }
    }

    /// Makes the thread's allocations count for `nmt/readers`.
    pub(crate) fn enter_readers(&self) -> Restore {
        self.enter_node(&builtin::READERS)
    }

    fn enter_node(&self, node: &'static Node) -> Restore {
        let borrowed = self.settle_in().is_none() && self.exited.get() && self.move_in().is_some();
        let (previous, lease) = (self.current(), self.lease.get() & !DIVERTED);
        let account = self.home().and_then(|heap| heap.open(node));
        let mut flags = if borrowed { BORROWED } else { 0 };
        if account.is_none() {
            if node.id().is_nmt() && !borrowed {
                // A report that is counted for its caller is better than none.
                return Restore::new(previous, INERT);
            }
            std::mem::forget(Tag::share(node));
            flags |= UNSERVED | u64::from(self.wanted.replace(node.id()).bits()) << WANTED_SHIFT;
        }
        self.route(account.unwrap_or(&STARVED));
        Restore::new(previous, lease | flags)
    }

    /// The current account, of a thread that has a heap. If its tag had none, it tries again.
    #[inline]
    pub(in crate::heap) fn account_to_allocate_in(&self) -> Option<&'static Account> {
        if self.is_starved() {
            self.route(self.home()?.open(Tag::of(self.wanted.get()).node())?);
        }
        Some(self.current())
    }

    pub(crate) fn current_tag(&self) -> Tag {
        if self.is_starved() {
            return Tag::of(self.wanted.get());
        }
        Tag::share(self.current().shard.node().unwrap_or(&builtin::UNTAGGED))
    }

    /// How many bytes the thread has allocated under its current tag.
    pub(crate) fn allocated_bytes(&self) -> u64 {
        self.current().shard.allocated_bytes()
    }
}

#[inline(never)]
fn enter_slowly(tag: &Tag) -> Restore {
    let node = tag.node();
    if node.id().is_nmt() { Restore::new(&NO_ACCOUNT, INERT) } else { thread().enter_node(node) }
}

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        let thread = thread();
        if thread.lease.get() == self.lease && !thread.account.get().shard.tag().is_transient() {
            thread.account.set(self.previous);
        } else {
            leave_slowly(self.previous, self.lease);
        }
    }
}

#[inline(never)]
fn leave_slowly(previous: &'static Account, mut lease: u64) {
    let thread = thread();
    if lease != INERT && lease & UNSERVED != 0 {
        let unwanted = thread.wanted.replace(TagId::from_bits((lease >> WANTED_SHIFT) as u32));
        drop(Tag::adopt(Tag::of(unwanted).node()));
        lease %= 1 << WANTED_SHIFT;
    }
    if lease & !(BORROWED | UNSERVED) != thread.lease.get() & !DIVERTED {
        return;
    }
    let Some(heap) = thread.home() else { return thread.route(previous) };
    if lease & BORROWED != 0 {
        thread.move_out();
        return;
    }
    let left = thread.current();
    // The heap may have come after the guard was made.
    let untagged = heap.find(TagId::UNTAGGED).filter(|_| std::ptr::eq(previous, &NO_ACCOUNT));
    thread.route(untagged.unwrap_or(previous));
    if left.shard.tag().is_transient() {
        heap.let_go(left);
    }
}

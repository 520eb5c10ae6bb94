//! Switching the current tag.
//!
//! The thread has a hold on its current account, and each [`Restore`] on the one that it brings back.
//! Holds only move, so guards that are dropped in any order keep every account that they need.

use super::{DIVERTED, Thread, thread};
use crate::heap::spans::{Account, NO_ACCOUNT};
use crate::tracker::Tag;
use crate::tracker::tags::{Node, builtin};
use std::marker::PhantomData;

/// In a guard's lease: the heap was borrowed after the thread's exit, and goes back with the guard.
const BORROWED: u64 = 2;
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

    /// Without metadata for the account, the current tag stays.
    fn enter_node(&self, node: &'static Node) -> Restore {
        let borrowed = self.settle_in().is_none() && self.move_in().is_some();
        let Some(heap) = self.home() else { return Restore::new(&NO_ACCOUNT, INERT) };
        let (previous, lease) = (self.current(), self.lease.get() & !DIVERTED);
        let entered = heap.open(node).map(|account| self.route(account));
        match (borrowed, entered) {
            (true, _) => Restore::new(previous, lease | BORROWED),
            (false, Some(())) => Restore::new(previous, lease),
            (false, None) => Restore::new(previous, INERT),
        }
    }

    pub(crate) fn current_tag(&self) -> Tag {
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
fn leave_slowly(previous: &'static Account, lease: u64) {
    let thread = thread();
    let valid = lease & !BORROWED == thread.lease.get() & !DIVERTED;
    let Some(heap) = thread.home().filter(|_| valid) else { return };
    if lease & BORROWED != 0 {
        thread.move_out();
        return;
    }
    let left = thread.current();
    thread.route(previous);
    if left.shard.tag().is_transient() {
        heap.let_go(left);
    }
}

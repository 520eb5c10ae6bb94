//! Switching the current tag.
//!
//! The thread has a hold on its current account, and each [`Restore`] on the one that it brings back.
//! Holds only move, so guards that are dropped in any order keep every account that they need.

use super::lease::{Terms, Ticket};
use super::{Thread, thread};
use crate::heap::heaps::MyAccount;
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId};

/// Brings back the previous tag when it is dropped. It cannot leave the thread that made it.
pub(crate) struct Restore {
    previous: MyAccount,
    ticket: Ticket,
}

impl Restore {
    const INERT: Restore = Restore { previous: MyAccount::NONE, ticket: Ticket::INERT };
}

impl Thread {
    #[inline(always)]
    pub(crate) fn enter(&self, tag: &Tag) -> Restore {
        match self.heap.get().find(tag.known_id()) {
            Some(account) => Restore {
                previous: self.account.replace(account),
                ticket: Ticket::plain(self.lease.get()),
            },
            None => enter_slowly(tag),
        }
    }

    /// Makes the thread's allocations count for `nmt/readers`.
    pub(crate) fn enter_readers(&self) -> Restore {
        self.enter_node(&builtin::READERS)
    }

    fn enter_node(&self, node: &'static Node) -> Restore {
        let is_borrowed =
            self.home_or_new().is_none() && self.exited.get() && self.move_in().is_some();
        let (previous, lease) = (self.current(), self.lease.get());
        let account = self.home().and_then(|heap| heap.open(node));
        if account.is_none() && node.id().is_nmt() && !is_borrowed {
            // A report that is counted for its caller is better than none.
            return Restore::INERT;
        }
        let displaced = account.is_none().then(|| {
            std::mem::forget(Tag::share(node));
            self.wanted.replace(node.id())
        });
        self.route(account.unwrap_or(MyAccount::STARVED));
        Restore { previous, ticket: Ticket::new(Terms { lease, is_borrowed, displaced }) }
    }

    /// The current account, of a thread that has a heap. If its tag had none, it tries again.
    #[inline]
    pub(in crate::heap) fn account_to_allocate_in(&self) -> Option<MyAccount> {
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
    if node.id().is_nmt() { Restore::INERT } else { thread().enter_node(node) }
}

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        let thread = thread();
        if self.ticket.is_plain(thread.lease.get())
            && !thread.account.get().shard.tag().is_transient()
        {
            thread.account.set(self.previous);
        } else {
            leave_slowly(self.previous, self.ticket);
        }
    }
}

#[inline(never)]
fn leave_slowly(previous: MyAccount, ticket: Ticket) {
    let (thread, Some(terms)) = (thread(), ticket.terms()) else { return };
    if let Some(displaced) = terms.displaced {
        drop(Tag::adopt(Tag::of(thread.wanted.replace(displaced)).node()));
    }
    if terms.lease != thread.lease.get().diverted(false) {
        return;
    }
    let Some(heap) = thread.home() else { return thread.route(previous) };
    if terms.is_borrowed {
        thread.move_out();
        return;
    }
    let left = thread.current();
    // The heap may have come after the guard was made.
    let untagged = heap.find(TagId::UNTAGGED).filter(|_| previous == MyAccount::NONE);
    thread.route(untagged.unwrap_or(previous));
    if left.shard.tag().is_transient() {
        heap.let_go(left);
    }
}

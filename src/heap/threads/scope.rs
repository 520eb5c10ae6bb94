//! Switching the current tag.
//!
//! The thread has a hold on its current tag, and each [`Restore`] on the one that it brings back.
//! Holds only move, so guards that are dropped in any order keep every tag that they need.

use super::lease::{Terms, Ticket};
use super::{Caller, Thread, thread};
use crate::heap::heaps::{MyAccount, MyHeap};
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId};
use std::marker::PhantomData;

/// Brings back the previous tag when it is dropped.
#[repr(C)]
pub(crate) struct Restore {
    ticket: Ticket,
    previous: TagId,
    not_send: PhantomData<*const ()>,
}

impl Restore {
    const INERT: Restore = Restore::new(TagId::NONE, Ticket::INERT);

    #[inline(always)]
    const fn new(previous: TagId, ticket: Ticket) -> Restore {
        Restore { ticket, previous, not_send: PhantomData }
    }
}

/// Makes `tag` current.
#[inline(always)]
pub(crate) fn enter(tag: &Tag) -> Restore {
    enter_for::<Caller>(tag)
}

#[inline(never)]
#[expect(clippy::extra_unused_type_parameters, reason = "see `Caller`")]
extern "C" fn enter_for<C>(tag: &Tag) -> Restore {
    let thread = thread();
    match thread.heap.get().entry(tag.known_id()) {
        Some(account) => {
            let previous = thread.account.replace(account).shard.tag();
            Restore::new(previous, Ticket::plain(thread.lease.get()))
        }
        None => enter_slowly(tag),
    }
}

#[inline(never)]
extern "C" fn enter_slowly(tag: &Tag) -> Restore {
    let (thread, id) = (thread(), tag.id());
    let (heap, current) = (thread.heap.get(), thread.account.get());
    if id.is_nmt() {
        Restore::INERT
    } else if heap != MyHeap::NONE
        && !id.is_transient()
        && let Some(account) = heap.find(id, current)
        // Finding it may publish, bring a limit near, and so take the thread off the fast paths.
        && !thread.lease.get().is_diverted()
    {
        thread.account.set(account);
        Restore::new(current.shard.tag(), Ticket::plain(thread.lease.get()))
    } else {
        thread.enter_node(tag.node())
    }
}

impl Thread {
    /// Makes the thread's allocations count for `nmt/readers`.
    #[inline(never)]
    pub(crate) fn enter_readers(&self) -> Restore {
        self.enter_node(&builtin::READERS)
    }

    #[inline(never)]
    fn enter_node(&self, node: &'static Node) -> Restore {
        let is_borrowed =
            self.home_or_new().is_none() && self.exited.get() && self.move_in().is_some();
        self.lease.set(self.lease.get().or_new());
        let terms = Terms { lease: self.lease.get(), is_borrowed, was_starved: self.is_starved() };
        let previous =
            if terms.was_starved { self.wanted.get() } else { self.current().shard.tag() };
        let account = self.home().and_then(|heap| heap.open(node, self.current()));
        if account.is_none() && node.id().is_nmt() && !is_borrowed {
            // A report that is counted for its caller is better than none.
            return Restore::INERT;
        }
        self.make_current(account, node);
        Restore::new(previous, Ticket::new(terms))
    }

    /// Without an account, the thread takes a reference to the tag, and waits for one.
    fn make_current(&self, account: Option<MyAccount>, node: &'static Node) {
        if account.is_none() {
            std::mem::forget(Tag::share(node));
            self.wanted.set(node.id());
        }
        self.route(account.unwrap_or(MyAccount::STARVED));
    }

    /// The current account, of a thread that has a heap. If its tag had none, it tries again.
    #[inline]
    pub(in crate::heap) fn account_to_allocate_in(&self) -> Option<MyAccount> {
        if self.is_starved() {
            let node = Tag::of(self.wanted.get()).node();
            self.route(self.home()?.open(node, MyAccount::NONE)?);
            drop(Tag::adopt(node));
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

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        leave_for::<Caller>(self.ticket, self.previous);
    }
}

#[inline(never)]
#[expect(clippy::extra_unused_type_parameters, reason = "see `Caller`")]
extern "C" fn leave_for<C>(ticket: Ticket, previous: TagId) {
    let thread = thread();
    if ticket.is_plain(thread.lease.get())
        && !thread.account.get().shard.tag().is_transient()
        && let Some(account) = thread.heap.get().entry(previous)
    {
        thread.account.set(account);
    } else {
        leave_slowly(ticket, previous);
    }
}

#[inline(never)]
extern "C" fn leave_slowly(ticket: Ticket, previous: TagId) {
    let (thread, terms) = (thread(), ticket.terms());
    let reference = |id| Tag::adopt(Tag::of(id).node());
    let waited_for = terms.was_starved.then(|| reference(previous));
    if terms.lease != thread.lease.get().diverted(false) {
        return;
    }
    let (left, _left_waiting) =
        (thread.current(), thread.is_starved().then(|| reference(thread.wanted.get())));
    let Some(heap) = thread.home().filter(|_| !terms.is_borrowed) else {
        match &waited_for {
            Some(tag) => thread.make_current(None, tag.node()),
            None => thread.route(MyAccount::NONE),
        }
        thread.move_out();
        return;
    };
    // The guard's hold keeps the account of a transient tag. Any other may have to be made again.
    let held = (previous.is_transient() && !terms.was_starved).then(|| heap.find(previous, left));
    match held.flatten() {
        Some(account) => thread.route(account),
        None => {
            // The heap may have come after the guard was made, which `Tag::of` takes for `untagged`.
            let tag = Tag::of(previous);
            thread.make_current(heap.open(tag.node(), left), tag.node());
        }
    }
    if left.shard.tag().is_transient() {
        heap.let_go(left);
    }
}

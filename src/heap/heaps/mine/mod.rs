//! A thread's way to its own heap and accounts. `blocks` has what it does with blocks.
//!
//! [`MyHeap`] and [`MyAccount`] prove that the heap is this thread's, so that it may count in the
//! accounts and use the tops of the bins. They cost nothing, cannot be sent, and are made only here.
//! A `MyAccount` is active when it is made, and stays so until the thread next settles or activates
//! another. Only the thread's current account outlasts that, and it is passed in for this purpose.

#![allow(unsafe_code)]

mod blocks;

use super::account::{Account, NO_ACCOUNT, STARVED};
use super::heap::{Heap, NO_HEAP};
use super::held::{self, Held};
use super::roster;
use crate::heap::depots::epoch;
use crate::heap::pages::purge;
use crate::os;
use crate::tracker::tags::{self, Node};
use crate::tracker::{Tag, TagId};
use std::ops::Deref;
use std::ptr::NonNull;

/// This thread's heap, or the sentinel, which has nothing.
///
/// It has a pointer in place of a reference, which Rust 1.88 does not allow in a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct MyHeap(NonNull<Heap>);

/// An account of this thread's heap, or a sentinel, whose gate is closed and which has no blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct MyAccount(NonNull<Account>);

const fn pointer_to<T>(value: &'static T) -> NonNull<T> {
    // SAFETY: a reference is not null.
    unsafe { NonNull::new_unchecked(std::ptr::from_ref(value).cast_mut()) }
}

impl MyHeap {
    pub(crate) const NONE: MyHeap = MyHeap(pointer_to(&NO_HEAP));

    /// A heap for the calling thread to have.
    pub(crate) fn acquire() -> Option<MyHeap> {
        let heap = roster::take()?;
        heap.move_in();
        heap.called_in.set(epoch::now());
        Some(MyHeap(pointer_to(heap)))
    }

    /// Gives the heap up, and returns the size of the free blocks that it had. No lock may be held.
    ///
    /// # Safety
    /// The heap came from `acquire`, and neither a copy of it nor one of its accounts is used again.
    pub(crate) unsafe fn release(self) -> usize {
        let any_transient = || self.hold().directory.any_transient().map(MyAccount::new);
        while let Some(account) = any_transient() {
            account.holds.set(1);
            self.let_go(account);
        }
        let bytes = self.empty_bins();
        self.hold().deactivate_all(None);
        self.called_in.set(epoch::now());
        self.move_out();
        roster::give_back(self.get());
        bytes
    }

    /// For the child of a fork, whose one thread has `survivor`.
    pub(crate) fn begin_generation(survivor: Option<MyHeap>) {
        held::begin_generation(survivor.map(MyHeap::get));
    }

    #[inline(always)]
    pub(crate) fn get(self) -> &'static Heap {
        // SAFETY: the pointer was made from a `&'static Heap`.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn is(self, heap: &Heap) -> bool {
        std::ptr::eq(self.get(), heap)
    }

    #[inline(always)]
    pub(super) fn hold(self) -> Held {
        if self == MyHeap::NONE {
            os::die(format_args!("internal error: the sentinel heap has no thread"));
        }
        // SAFETY: the heap is this thread's. No `Held` leaves this folder, and nothing that is done
        // with one comes back here.
        unsafe { Held::own(self.get()) }
    }

    /// The account for `id`, if a guard may make it current without a slow call.
    #[inline(always)]
    pub(crate) fn entry(self, id: TagId) -> Option<MyAccount> {
        self.hand_for(id).get().filter(|it| it.entry.get() == id.bits()).map(MyAccount::new)
    }

    /// The account for `id`, if it is at hand.
    #[inline(always)]
    pub(crate) fn at_hand(self, id: TagId) -> Option<MyAccount> {
        self.hand_for(id).get().filter(|it| it.shard.tag() == id).map(MyAccount::new)
    }

    /// The account for `id`, if there is one.
    #[inline(always)]
    pub(crate) fn find(self, id: TagId, current: MyAccount) -> Option<MyAccount> {
        self.at_hand(id).or_else(|| {
            let held = self.hold();
            let account = held.directory.find(id)?;
            held.activate(account, current.get());
            Some(MyAccount::new(account))
        })
    }

    /// The account that a block of `id` is counted in, unless the tag must be told directly.
    #[inline(always)]
    pub(crate) fn account_for(self, id: TagId, current: MyAccount) -> Option<MyAccount> {
        let lasting = || (!id.is_transient()).then(|| self.add(Tag::of(id).node(), current))?;
        self.find(id, current).or_else(lasting)
    }

    /// Like `account_for`, for a block in a shared span that is being freed. A closed tag's block is
    /// counted for its lasting heir, which the caller must then do.
    #[inline(always)]
    pub(crate) fn account_to_free(
        self,
        id: TagId,
        size: usize,
        current: MyAccount,
    ) -> Option<MyAccount> {
        let heir = match self.orphans.heir_of(id) {
            Some(heir) => heir,
            None => {
                if let found @ Some(_) = self.account_for(id, current) {
                    return found;
                }
                tags::lasting_heir(id).filter(|_| id.is_transient())?
            }
        };
        let account = self.account_for(heir, current)?;
        self.orphans.adopt(id, heir);
        self.orphans.note(size);
        Some(account)
    }

    /// The account for `node`, with one more hold on it if it is transient.
    #[inline]
    pub(crate) fn open(self, node: &'static Node, current: MyAccount) -> Option<MyAccount> {
        let account = self.find(node.id(), current).or_else(|| self.add(node, current))?;
        account.holds.add(node.id().is_transient().into());
        Some(account)
    }

    #[inline(never)]
    fn add(self, node: &'static Node, current: MyAccount) -> Option<MyAccount> {
        let held = self.hold();
        let account = held.directory.add(node)?;
        held.activate(account, current.get());
        Some(MyAccount::new(account))
    }

    /// Drops a hold on a transient account that is not current. It may close the tag, so the caller
    /// holds no lock.
    pub(crate) fn let_go(self, account: MyAccount) {
        account.holds.sub(1);
        if account.holds.get() == 0 {
            let held = self.hold();
            held.deactivate(account.get());
            let tag = held.directory.remove_transient(account.get());
            drop((held, tag));
        }
    }

    /// Publishes if that is due, and returns the thread's new credit.
    pub(crate) fn settle(self, current: MyAccount) -> u64 {
        self.hold().settle(current.get())
    }

    /// Publishes all that the thread has counted.
    pub(crate) fn publish(self) {
        self.hold().publish();
    }

    /// Makes the next allocation for each active tag take the general path.
    pub(crate) fn close_gates(self) {
        self.hold().active().for_each(|account| account.shard.gate().set(0));
    }

    /// What a working thread does on the side, so that no sweeper has to. No lock may be held.
    #[inline]
    pub(crate) fn tidy(self) {
        self.called_in.set(epoch::now());
        self.hold().review_own_bins();
        if epoch::since(self.emptied_in.get()) >= epoch::LIFETIME {
            self.publish();
            self.empty_bins();
        }
    }

    /// Gives back all its free blocks, and returns their size. No lock may be held.
    #[inline(never)]
    pub(crate) fn empty_bins(self) -> usize {
        self.orphans.release();
        let bytes = self.hold().empty_bins();
        purge::excess(bytes);
        bytes
    }
}

impl Deref for MyHeap {
    type Target = Heap;

    #[inline(always)]
    fn deref(&self) -> &Heap {
        self.get()
    }
}

impl MyAccount {
    pub(crate) const NONE: MyAccount = MyAccount::new(&NO_ACCOUNT);
    pub(crate) const STARVED: MyAccount = MyAccount::new(&STARVED);

    #[inline(always)]
    const fn new(account: &'static Account) -> MyAccount {
        MyAccount(pointer_to(account))
    }

    #[inline(always)]
    fn get(self) -> &'static Account {
        // SAFETY: the pointer was made from a `&'static Account`.
        unsafe { self.0.as_ref() }
    }
}

impl Deref for MyAccount {
    type Target = Account;

    #[inline(always)]
    fn deref(&self) -> &Account {
        self.get()
    }
}

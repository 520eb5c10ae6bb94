//! Proofs of who may touch a heap. They cost nothing, cannot be sent, and are made only in this folder.
//!
//! | Value | It proves that this thread | It comes from |
//! |---|---|---|
//! | [`MyHeap`], [`MyAccount`] | holds the heap, and so may count in its shards | [`MyHeap::acquire`] |
//! | [`Locked`] | has the heap's lock, and so may move its spans between lists | any thread |
//! | a `Turn` of one of the heap's shards | may change the heap's bins and its spans' `local` lists | the credit |
//! | [`Held`] | has the lock, and may change those too | [`MyHeap::hold`], [`Locked::seize`] |
//!
//! A turn and a `Held` exclude each other. The heap's thread never has both. Another thread gets a
//! `Held` by *seizing* the heap: it sets `seized`, revokes all credit, runs a heavy barrier, and finds
//! no turn under way. Whenever the heap's thread gives itself credit it looks at `seized`, and if that
//! is set it takes the lock before it goes on.

#![allow(unsafe_code)]

mod locked;
mod turn;

pub(crate) use locked::{Held, Locked};
pub(crate) use turn::Due;

use super::account::{Account, Lifetime, NO_ACCOUNT, STARVED};
use super::heap::NO_HEAP;
use super::promotion::{self, BUSY};
use super::{Heap, roster, sweep};
use crate::heap::spans::{Class, Label};
use crate::os;
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId};
use std::ops::Deref;
use std::ptr::NonNull;

/// A heap that this thread holds, or the sentinel, which has nothing to hold.
///
/// It has a pointer in place of a reference, which Rust 1.88 does not allow in a constant.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct MyHeap(NonNull<Heap>);

/// An account of a heap that this thread holds, or a sentinel, which has no credit and no blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct MyAccount(NonNull<Account>);

const fn pointer_to<T>(value: &'static T) -> NonNull<T> {
    // SAFETY: a reference is not null.
    unsafe { NonNull::new_unchecked(std::ptr::from_ref(value).cast_mut()) }
}

impl MyHeap {
    pub(crate) const NONE: MyHeap = MyHeap(pointer_to(&NO_HEAP));

    /// A heap for the calling thread to hold.
    pub(crate) fn acquire() -> Option<MyHeap> {
        let heap = MyHeap(pointer_to(roster::take()?));
        heap.hold().idle_since = None;
        Some(heap)
    }

    /// Gives the heap up, and returns the size of the spans that it was allocating from. The work is
    /// bounded by what this thread did with it. The caller holds no lock.
    ///
    /// # Safety
    /// The heap came from `acquire`, and neither a copy of it nor one of its accounts is used again.
    pub(crate) unsafe fn release(self) -> usize {
        while let Some(account) = self.directory.any_attached() {
            account.holds.set(1);
            self.let_go(MyAccount::new(account));
        }
        let bytes = sweep::release_current(self);
        let mut held = self.hold();
        while held.credited.evict() {}
        self.seized.set(1);
        sweep::note_idle(&mut held);
        drop(held);
        roster::give_back(self.get());
        bytes
    }

    /// Takes the credit from all of the heap's accounts. The caller holds no lock.
    pub(crate) fn give_up_credit(self) {
        let mut held = self.hold();
        while held.credited.evict() {}
    }

    #[inline(always)]
    pub(crate) fn get(self) -> &'static Heap {
        // SAFETY: the pointer was made from a `&'static Heap`.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn is(self, heap: &Heap) -> bool {
        std::ptr::eq(self.get(), heap)
    }

    /// The account for a lasting tag, if there is one yet.
    #[inline(always)]
    pub(crate) fn find(self, id: TagId) -> Option<MyAccount> {
        self.directory.find(id).map(MyAccount::new)
    }

    /// The account for a block with `label`, if it was needed lately and the block is no sample.
    #[inline(always)]
    pub(crate) fn at_hand(self, label: Label) -> Option<MyAccount> {
        self.directory.at_hand(label).map(MyAccount::new)
    }

    /// Like `at_hand`, but it searches too, and the account is at hand from then on.
    #[inline(always)]
    pub(crate) fn fetch(self, label: Label) -> Option<MyAccount> {
        self.at_hand(label).or_else(|| {
            // The flag of a sampled block makes it look transient, and match no tag.
            let account = self.directory.search(label.tag_unless_sampled())?;
            self.directory.remember(account);
            Some(MyAccount::new(account))
        })
    }

    /// The account that a block of `id` is counted in, unless the tag must be told directly.
    pub(crate) fn account_for(self, id: TagId) -> Option<MyAccount> {
        let lasting = || (!id.is_transient()).then(|| self.open(Tag::of(id).node()))?;
        self.directory.search(id).map(MyAccount::new).or_else(lasting)
    }

    /// The account whose spans the blocks of `tag` share with other tags'.
    pub(super) fn shared_for(self, tag: TagId) -> MyAccount {
        let lifetime = if tag.is_transient() { Lifetime::Transient } else { Lifetime::Lasting };
        MyAccount::new(&self.get().shared[lifetime as usize])
    }

    /// The account for `node`, with one more hold on it if it is transient.
    pub(crate) fn open(self, node: &'static Node) -> Option<MyAccount> {
        let id = node.id();
        if id.is_transient() {
            let account = self.directory.search(id).or_else(|| self.attach(node))?;
            account.holds.add(1);
            return Some(MyAccount::new(account));
        }
        let make = || {
            let account = MyAccount::new(Account::take(self.get(), Lifetime::Lasting)?);
            account.grant(|| account.get().shard.attach(node));
            if node.is(&builtin::UNTAGGED) && promotion::is_eligible(id) {
                Class::all().for_each(|class| account.dedicate(class));
            }
            Some(account.get())
        };
        self.directory.find_or_add(id, make).map(MyAccount::new)
    }

    fn attach(self, node: &'static Node) -> Option<&'static Account> {
        let spare = self.directory.spare.pop(|it| &it.next);
        let account = spare.or_else(|| Account::take(self.get(), Lifetime::Transient))?;
        std::mem::forget(Tag::share(node));
        MyAccount::new(account).grant(|| account.shard.attach(node));
        account.sample_setting.set(0);
        self.directory.bucket(node.id()).push(account, |it| &it.next);
        self.directory.remember(account);
        Some(account)
    }

    /// Drops a hold on a transient account. It may close the tag, so the caller holds no lock.
    pub(crate) fn let_go(self, account: MyAccount) {
        account.holds.sub(1);
        if let (0, Some(node)) = (account.holds.get(), account.shard.node()) {
            account.shard.detach();
            self.directory.bucket(node.id()).remove(account.get(), |it| &it.next);
            self.directory.spare.push(account.get(), |it| &it.next);
            drop(Tag::adopt(node));
        }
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
    pub(super) fn get(self) -> &'static Account {
        // SAFETY: the pointer was made from a `&'static Account`.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn heap(self) -> MyHeap {
        self.heap.get().map_or(MyHeap::NONE, |heap| MyHeap(pointer_to(heap)))
    }

    /// The account whose spans a tag's blocks of `class` come from.
    #[inline(always)]
    pub(super) fn source(self, class: Class) -> MyAccount {
        self.shared.get().filter(|_| !self.is_dedicated(class)).map_or(self, MyAccount::new)
    }

    /// Runs `give`, which is the only place where the account's shard may get credit.
    #[inline(always)]
    pub(crate) fn grant<R>(self, give: impl FnOnce() -> R) -> R {
        let heap = self.heap();
        if self.is_credited.get() == 0 {
            self.enrol();
        }
        let result = give();
        // Pairs with the heavy barrier in `seize`: either that thread sees the credit, or this one
        // sees the flag.
        os::light_barrier();
        if heap.seized.get() != 0 {
            heap.wake();
        }
        result
    }

    #[cold]
    fn enrol(self) {
        if self.heap().is(&NO_HEAP) {
            os::die(format_args!("internal error: a sentinel must have no credit"));
        }
        self.heap().hold().credited.add(self.get());
    }

    /// Notes that the account took a shared block in a slow call.
    #[inline(always)]
    pub(crate) fn note_shared(self, class: Class) {
        if promotion::is_eligible(self.shard.tag()) {
            self.consider_promotion(class);
        }
    }

    #[inline(never)]
    extern "C" fn consider_promotion(self, class: Class) {
        let (heap, tag) = (self.heap(), self.shard.tag());
        heap.promotion.note(tag, class);
        if self.count_slow_call(class) < BUSY {
            return;
        }
        let bytes = self.shard.node().map_or(0, |node| node.gauges.charged());
        if heap.promotion.has_earned(tag, class, bytes)
            && heap.dedicated.get() < promotion::room(self.shard.surplus().min(bytes))
        {
            self.dedicate(class);
        } else {
            self.share(class, 0);
        }
    }
}

impl Deref for MyAccount {
    type Target = Account;

    #[inline(always)]
    fn deref(&self) -> &Account {
        self.get()
    }
}

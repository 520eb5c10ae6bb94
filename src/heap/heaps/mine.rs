//! A thread's way to its own heap, with the fast paths.
//!
//! [`MyHeap`] and [`MyAccount`] prove that the heap is this thread's, so that it may count in the
//! accounts and use the tops of the bins. They cost nothing, cannot be sent, and are made only here.
//! A `MyAccount` is active when it is made, and stays so until the thread next settles or activates
//! another. Only the thread's current account outlasts that, and it is passed in for this purpose.

#![allow(unsafe_code)]

use super::account::{Account, NO_ACCOUNT, STARVED};
use super::bins::Bins;
use super::credit::Credit;
use super::heap::{Heap, NO_HEAP};
use super::held::{self, Held};
use super::{roster, supply};
use crate::heap::depots::{self, epoch};
use crate::heap::pages::purge;
use crate::heap::spans::{
    AnyClass, Class, FreeBlock, Label, LabelCell, Lifetime, Live, Mark, Small, Tenant,
};
use crate::os::{self, Errno};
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

/// A block from a span, which is labelled and not counted yet.
pub(crate) struct Fresh {
    pub block: Live,
    /// Whether it holds zeroes.
    pub is_pristine: bool,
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

    /// Lets the fast path allocate for `account`, if there is metadata for its bins.
    pub(crate) fn open_gate(self, account: MyAccount) {
        let Some(bins) = self.hold().bins_to_allocate_from(account.get()) else { return };
        account.label.set(if bins.tenant().is_shared() { account.shard.tag().bits() } else { 0 });
        account.shard.gate().set(std::ptr::from_ref(bins).expose_provenance());
    }

    /// Takes and counts a block of any class, if the gate is open and the credit covers it.
    #[inline(always)]
    pub(crate) fn take(self, account: MyAccount, size: AnyClass, credit: &Credit) -> Option<Live> {
        let (bins, class) = (account.gate().filter(|_| credit.covers(size.size()))?, size.class());
        if bins.is_empty(class) {
            self.refill(bins, account, class);
        }
        // SAFETY: the gate leads to bins of this thread's heap, and the block is of the class of `size`.
        let block = unsafe {
            Live::from_free(
                bins.pop(class, size.size(), || credit.spend(size.size()))?,
                size.size(),
            )
        };
        account.shard.count_allocation(size.size());
        if account.label.get() != 0 {
            account.shard.borrow(size.size());
            block.begin_use_anywhere(Label::new(account.shard.tag(), false));
        }
        Some(block)
    }

    /// After a failure the bin is still empty, and the general path tries again.
    #[inline(never)]
    fn refill(self, bins: &Bins, account: MyAccount, class: Class) {
        let held = self.hold();
        // A sweeper may only have made it look empty.
        if bins.is_empty(class) {
            let _ = held.refill(bins, Some(account.get()), class, usize::MAX);
        }
    }

    /// Takes a block whatever the gate and the credit. `account`, if any, is that of the label's tag.
    /// A block that is wanted `alone` has a better chance of being known to hold zeroes.
    pub(crate) fn take_anyway(
        self,
        account: Option<MyAccount>,
        size: AnyClass,
        label: Label,
        alone: bool,
    ) -> Result<Fresh, Errno> {
        let (held, class) = (self.hold(), size.class());
        // Only a label of its own can say that a block is a sample.
        let bins = match account.filter(|_| !label.is_sampled()) {
            Some(account) => held.bins_to_allocate_from(account.get()),
            None => held.shared_bins(Lifetime::of(label.tag())),
        };
        let (bins, mut is_pristine) = (bins.ok_or(Errno::NO_MEMORY)?, false);
        held.send_stranger_home(bins, account.map(MyAccount::get), class);
        if bins.is_empty(class) {
            let most = if alone { 1 } else { usize::MAX };
            is_pristine = held.refill(bins, account.map(MyAccount::get), class, most)?.is_pristine;
        }
        // SAFETY: the bins are this thread's heap's, and the block is of the class of `size`.
        let block = unsafe {
            Live::from_free(
                bins.pop(class, size.size(), || true).ok_or(Errno::NO_MEMORY)?,
                size.size(),
            )
        };
        block.begin_use_anywhere(label);
        Ok(Fresh { block, is_pristine })
    }

    /// Counts and keeps a block, if its account is at hand, its bin has room, and the credit covers it.
    #[inline(always)]
    pub(crate) fn free_at_hand(self, block: Live, mark: Mark, credit: &Credit) -> Result<(), Live> {
        let Some((class, lifetime)) = mark.small_shared() else {
            let account = self.hand_for(mark.tag()).get().map(MyAccount::new);
            return account.unwrap_or(MyAccount::NONE).free_own(block, mark, credit);
        };
        // The label often misses the cache. The bin is found without it, so the next call need not wait.
        let Some(bins) = self.shared[lifetime as usize].get() else { return Err(block) };
        // SAFETY: the span is shared, one slice long, and kept from ending by the block.
        let label = unsafe { LabelCell::in_slice(block.address(), class.stride()) };
        let (id, size) = (label.get().tag_unless_sampled(), block.size());
        let keep = |account: MyAccount, note: &dyn Fn()| {
            let count = || {
                note();
                block.end_use(label);
                account.shard.repay(size);
                account.shard.count_free(size);
            };
            // SAFETY: the bins are this thread's heap's, and the mark has the block's class and tenant.
            unsafe {
                bins.push(class, block.address(), || credit.spend(size).then(count).is_some())
            }
        };
        let is_kept = match self.at_hand(id) {
            Some(account) => keep(account, &|| {}),
            None => self
                .orphans
                .heir_of(id)
                .and_then(|heir| self.at_hand(heir))
                .is_some_and(|heir| keep(heir, &|| self.orphans.note(size))),
        };
        if is_kept { Ok(()) } else { Err(block) }
    }

    /// Keeps a block in its bin, which is flushed first if need be. `account`, if any, is the one that
    /// it was counted in. No lock may be held.
    #[inline]
    pub(crate) fn keep(self, block: FreeBlock, account: Option<MyAccount>) {
        let (held, tenant, class) = (self.hold(), block.span().tenant(), block.span().class());
        let account = account.map(MyAccount::get);
        let bins = match tenant {
            Tenant::Shared(lifetime) => held.shared_bins(lifetime),
            Tenant::Tag(tag) => {
                account.filter(|it| it.shard.tag() == tag).and_then(|it| held.own_bins(it))
            }
        };
        let Some(bins) = bins else { return MyHeap::do_without(block) };
        let address = block.into_address();
        // SAFETY: the bins are this thread's heap's and of the block's tenant, and the block was consumed.
        while !unsafe { bins.push(class, address, || true) } {
            held.flush(bins, account, class);
        }
    }

    /// Gives a block straight back to its span. No lock may be held.
    #[inline(never)]
    pub(crate) fn do_without(block: FreeBlock) {
        let tenant = block.span().tenant();
        let moved = block.alone(depots::give_back);
        supply::lend_directly(tenant, moved.lost.wrapping_neg());
        moved.purge();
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

    #[inline(always)]
    fn mark(self) -> Mark {
        // SAFETY: a sweeper writes it only in a heap that has no thread.
        Mark(unsafe { self.mark.undisturbed() })
    }

    #[inline(always)]
    fn gate(self) -> Option<&'static Bins> {
        // SAFETY: others write only zero there. `open_gate` writes the address of bins of this heap,
        // which end only after the gate was closed or the account has ended.
        unsafe { std::ptr::with_exposed_provenance::<Bins>(self.shard.gate().get()).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn is_open(self) -> bool {
        self.gate().is_some()
    }

    /// Takes and counts a block, if the gate is open, the bin has one, and the credit covers it.
    #[inline(always)]
    pub(crate) fn pop(self, size: Small, credit: &Credit) -> Option<Live> {
        let (class, size) = (size.class(), size.size());
        // SAFETY: the gate leads to bins of this thread's heap, and the block is of that class.
        let block =
            unsafe { Live::from_free(self.gate()?.pop(class, size, || credit.spend(size))?, size) };
        self.shard.count_allocation(size);
        let label = self.label.get();
        if label != 0 {
            self.shard.borrow(size);
            // SAFETY: such bins have blocks of shared spans, which for a small class are one slice.
            let cell = unsafe { LabelCell::in_slice(block.address(), class.stride()) };
            block.begin_use(cell, Label::new(TagId::from_bits(label), false));
        }
        Some(block)
    }

    /// Whether a block with `mark` is in one of the tag's dedicated spans, and the account has bins for those.
    #[inline(always)]
    pub(crate) fn owns(self, mark: Mark) -> bool {
        mark.class_under(self.mark()).is_some()
    }

    /// Counts and keeps a block that it `owns`, if the bin has room and the credit covers it.
    #[inline(always)]
    pub(crate) fn free_own(self, block: Live, mark: Mark, credit: &Credit) -> Result<(), Live> {
        let Some(class) = mark.class_under(self.mark()) else { return Err(block) };
        let size = block.size();
        let admit = || credit.spend(size).then(|| self.shard.count_free(size)).is_some();
        // SAFETY: an account has a span's mark only while it has bins for such spans.
        match unsafe { self.own.get().unwrap_unchecked().push(class, block.address(), admit) } {
            true => Ok(()),
            false => Err(block),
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

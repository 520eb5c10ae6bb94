//! A heap's lock as a value, with and without the right to the heap's free blocks.

#![allow(unsafe_code)]

use super::{MyAccount, MyHeap};
use crate::heap::heaps::Heap;
use crate::heap::heaps::account::{Account, Tenant};
use crate::heap::heaps::commons::COMMONS;
use crate::heap::heaps::lists::Lists;
use crate::heap::heaps::refill::Uncounted;
use crate::heap::pages::{Taken, purge};
use crate::heap::spans::{
    AnyClass, Class, FreeBlock, Home, Label, Live, LockedSpan, OwnSpan, Role, Span,
};
use crate::os::{self, Guard};
use crate::tracker::{Counts, tags};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// This thread has a heap's lock.
pub(crate) struct Locked {
    lists: Guard<'static, Lists>,
    /// It comes after the guard, so that it is dropped once the lock is open.
    given_back: GivenBack,
    heap: &'static Heap,
    /// Whether this thread holds the heap, and so may write its shards.
    is_mine: bool,
    not_send: PhantomData<*const ()>,
}

/// Bytes that went to the page heap under the lock, and that may call for a purge.
struct GivenBack(usize);

impl Drop for GivenBack {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            purge::excess(self.0);
        }
    }
}

/// This thread has a heap's lock, and no turn on that heap is under way or can begin.
pub(crate) struct Held(Locked);

impl Locked {
    pub(crate) fn new(heap: &'static Heap) -> Locked {
        let (lists, given_back) = (heap.lists.lock(), GivenBack(0));
        Locked { lists, given_back, heap, is_mine: false, not_send: PhantomData }
    }

    /// Locks the heap that `span` is in, unless the span has ended or moved meanwhile.
    pub(crate) fn owner_of(span: Span, me: Option<MyHeap>) -> Option<Locked> {
        // SAFETY: a span's heap is zero, or was set by `open` or `transfer` to that of a `Locked`.
        let heap = unsafe { std::ptr::with_exposed_provenance::<Heap>(span.heap()).as_ref() }?;
        let mut locked = Locked::new(heap);
        locked.is_mine = me.is_some_and(|me| me.is(heap));
        locked.has(span).then_some(locked)
    }

    /// For a freer that found the span due for another role. By now it may be gone, or another heap's.
    #[inline(never)]
    pub(crate) fn review_anywhere(span: Span, me: Option<MyHeap>) {
        if let Some(mut locked) = Locked::owner_of(span, me) {
            locked.review(span);
        }
    }

    /// Like `review_anywhere`, after a free in a turn, and under no lock. If that emptied one of this
    /// thread's spans, the class is draining: its bin keeps no blocks until it needs another span.
    pub(crate) fn review_and_drain(span: Span, me: Option<MyHeap>) {
        let Some(mut locked) = Locked::owner_of(span, me) else { return };
        let (account, class) = (locked.account(span), span.class());
        locked.review(span);
        if locked.is_mine && (!locked.has(span) || span.role() == Role::Spare) {
            account.keeps[class].set(0);
            // The heap's own thread has the lock, and its turn has ended.
            let mut held = Held(locked);
            if held.post_kept(account, class) > 0 {
                held.deliver(me);
            }
        }
    }

    pub(in crate::heap::heaps) fn heap(&self) -> &'static Heap {
        self.heap
    }

    /// Whether the span is this heap's, which it then stays while the lock is held.
    pub(in crate::heap::heaps) fn has(&self, span: Span) -> bool {
        span.heap() == self.heap.address()
    }

    #[inline]
    fn insist_on(&self, span: Span) {
        if !self.has(span) {
            os::die(format_args!("internal error: a span is under the wrong heap's lock"));
        }
    }

    #[inline]
    pub(crate) fn span(&self, span: Span) -> LockedSpan<'_> {
        self.insist_on(span);
        // SAFETY: the span is this heap's, and the result borrows the guard of its lock.
        unsafe { LockedSpan::new(span) }
    }

    #[inline]
    pub(in crate::heap::heaps) fn account(&self, span: Span) -> &'static Account {
        self.insist_on(span);
        // SAFETY: a span of this heap was given the address of a `&'static Account` under this lock.
        unsafe { &*std::ptr::with_exposed_provenance(span.account()) }
    }

    /// Moves `bytes` of `nmt/heap` to the tag of a dedicated span, or if they are negative, back.
    pub(in crate::heap::heaps) fn lend(&self, span: Span, bytes: isize) {
        match self.tenant(span) {
            // The shard saves the heap's own thread the tag's lock, which other threads need too.
            Tenant::Tag(_) if self.is_mine => {
                self.account(span).shard.borrow(bytes as usize);
                self.account(span).shard.publish();
            }
            Tenant::Tag(tag) => tags::apply(tag, &Counts::lent(bytes as usize)),
            Tenant::Shared(_) => {}
        }
    }

    pub(crate) fn note_given_back(&mut self, bytes: usize) {
        self.given_back.0 += bytes;
    }

    pub(in crate::heap::heaps) fn take_given_back(&mut self) -> usize {
        std::mem::take(&mut self.given_back.0)
    }

    /// Stops the heap's thread from using its free blocks, unless it is doing so just now.
    pub(in crate::heap::heaps) fn seize(self) -> Result<Held, Locked> {
        if self.heap.seized.get() == 0 {
            self.heap.seized.set(1);
            self.credited.iter().for_each(|account| account.shard.revoke_all());
            // Pairs with the light barriers in `Counter::begin` and `MyAccount::grant`.
            if !(os::heavy_barrier() && self.credited.iter().all(|it| it.shard.is_at_rest())) {
                self.heap.seized.set(0);
                return Err(self);
            }
        }
        Ok(Held(self))
    }
}

impl MyHeap {
    /// Takes the lock of this thread's own heap. No turn is under way, since none calls this.
    pub(crate) fn hold(self) -> Held {
        let mut locked = Locked::new(self.get());
        locked.is_mine = true;
        if self.seized.get() != 0 {
            self.seized.set(0);
        }
        Held(locked)
    }

    /// Waits for the thread that has seized the heap to finish its step.
    #[cold]
    pub(super) fn wake(self) {
        drop(self.hold());
    }
}

impl Held {
    /// No thread holds the commons, so there are no turns on it.
    pub(in crate::heap::heaps) fn commons() -> Held {
        Held(Locked::new(&COMMONS))
    }

    pub(in crate::heap::heaps) fn into_locked(self) -> Locked {
        self.0
    }

    pub(in crate::heap::heaps) fn own(&mut self, span: Span) -> OwnSpan<'_> {
        self.insist_on(span);
        // SAFETY: the span cannot end under its heap's lock, no turn can use it, and the result
        // borrows this proof exclusively.
        unsafe { OwnSpan::new(span) }
    }

    /// Checks out a span of the commons, and runs `work` on it while the lock is open.
    pub(in crate::heap::heaps) fn with_unlocked(
        mut self,
        span: Span,
        work: impl FnOnce(&mut OwnSpan),
    ) -> Held {
        self.check_out(span);
        if !std::ptr::eq(self.heap, &COMMONS) {
            os::die(format_args!("internal error: a thread could free into this span"));
        }
        drop(self);
        // SAFETY: a span in transit does not end and is in no list, so no other `Held` comes to it,
        // and there are no turns on the commons.
        work(&mut unsafe { OwnSpan::new(span) });
        Held::commons()
    }

    /// Makes a span for one of this heap's accounts, in transit.
    pub(in crate::heap::heaps) fn open(
        &mut self,
        taken: Taken,
        class: Class,
        account: &'static Account,
        tenant: Tenant,
    ) -> Span {
        let label = if let Tenant::Tag(tag) = tenant { Some(Label::new(tag, false)) } else { None };
        // SAFETY: `home` checks that the account is this locked heap's, and the span has no block yet.
        let span = unsafe { LockedSpan::open(taken, class, label, self.home(account)) };
        self.admit(span);
        span
    }

    /// Moves a span that is not current to `account` of the heap `to`, where it is in transit.
    pub(in crate::heap::heaps) fn transfer(
        &mut self,
        span: Span,
        to: &mut Held,
        account: &'static Account,
    ) {
        self.check_out(span);
        self.dismiss(span);
        // SAFETY: `home` checks that the account is that locked heap's. A local free takes a turn, of
        // which there is none on this heap.
        unsafe { self.span(span).assign(to.home(account)) };
        to.admit(span);
    }

    fn home(&self, account: &'static Account) -> Home {
        let is_ours = account.heap.get().is_some_and(|heap| std::ptr::eq(heap, self.heap));
        if !is_ours && self.heap.sharing(account).is_none() {
            os::die(format_args!("internal error: an account is under the wrong heap's lock"));
        }
        Home { heap: self.heap.address(), account: account.address() }
    }

    /// Returns the blocks in the bin of a current span to it, and says how many they were. Kept
    /// ones go to the outbox, which the caller then delivers.
    pub(in crate::heap::heaps) fn empty_bin(&mut self, span: Span) -> usize {
        let (account, class) = (self.account(span), span.class());
        let kept = self.post_kept(account, class);
        // SAFETY: the bin is this heap's, so no turn uses it, and it now has only this span's blocks.
        kept + self.own(span).take_back(&mut unsafe { account.bins[class].own() })
    }

    /// Moves the blocks that a bin of this heap keeps to the outbox, and says how many they were.
    fn post_kept(&mut self, account: &Account, class: Class) -> usize {
        // SAFETY: both lists are this heap's, so no turn uses them.
        let (mut bin, mut outbox) = unsafe { (account.bins[class].own(), self.heap.outbox.own()) };
        let kept = std::iter::from_fn(|| bin.keeps_any().then(|| bin.pop())?);
        kept.map(|block| outbox.push(block)).count()
    }

    /// Opens the lock, and frees the blocks in the outbox into their spans. Says whether there were
    /// any. No other lock is held, and `me` is this thread's heap.
    pub(crate) fn deliver(self, me: Option<MyHeap>) -> bool {
        let has_any = !self.heap.outbox.is_empty();
        // SAFETY: no turn uses the outbox.
        let blocks = unsafe { self.heap.outbox.own() }.take_all();
        drop(self);
        blocks.filter_map(FreeBlock::send_home).for_each(|it| Locked::review_anywhere(it, me));
        has_any
    }

    /// Moves blocks from the current span to the bin if that is empty, and says whether it has any.
    pub(in crate::heap::heaps) fn fill_bin(&mut self, source: MyAccount, class: Class) -> bool {
        // SAFETY: this thread holds the bin's heap, and is in no turn while it has a `Held`.
        let mut bin = unsafe { source.bins[class].own() };
        bin.peek().is_some()
            || source.current(class).is_some_and(|it| self.own(it).refill(&mut bin))
    }

    /// Takes a block from a bin, and labels it if its span is shared.
    pub(in crate::heap::heaps) fn pop(
        &mut self,
        source: MyAccount,
        size: AnyClass,
        label: Label,
    ) -> Option<Uncounted> {
        let span = source.current(size.class())?;
        let own = self.own(span);
        let is_pristine = own.is_pristine() && !source.bins[size.class()].keeps_any();
        // SAFETY: as in `fill_bin`.
        let block = own.pop(&mut unsafe { source.bins[size.class()].own() })?;
        // SAFETY: the block is of the class of `size`.
        let block = unsafe { Live::from_free(block, size.size()) };
        if span.is_shared() {
            block.label().set(label);
        }
        Some(Uncounted { block, is_pristine })
    }
}

impl Deref for Locked {
    type Target = Lists;

    fn deref(&self) -> &Lists {
        &self.lists
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Lists {
        &mut self.lists
    }
}

impl Deref for Held {
    type Target = Locked;

    fn deref(&self) -> &Locked {
        &self.0
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Locked {
        &mut self.0
    }
}

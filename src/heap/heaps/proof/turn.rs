//! Taking and freeing one block within the credit, without a lock.
//!
//! What is read before a turn begins, such as the head of a bin or a span's heap, still holds once it
//! has. Only this thread and one that has seized the heap change those, and a seizure would have left
//! no credit for the turn.

#![allow(unsafe_code)]

use super::{MyAccount, MyHeap};
use crate::heap::heaps::Heap;
use crate::heap::heaps::account::Account;
use crate::heap::spans::{
    AnyClass, Content, FreeBlock, Label, LabelCell, Live, OwnSpan, Refused, Small, Span,
};
use crate::os::prefetch;
use std::num::NonZeroUsize;

/// What may be left to do, now that a block was freed.
#[must_use = "an empty span would be kept"]
pub(crate) enum Due {
    Nothing,
    /// The block's span may be due for another role.
    Review(Span),
}

impl MyAccount {
    /// Takes and counts a block that is at hand.
    #[inline(always)]
    pub(crate) fn pop(self, size: Small) -> Option<Live> {
        let class = size.class();
        if let Some(head) = self.bins[class].peek() {
            // SAFETY: it is the head of this account's bin for the class.
            return unsafe { self.pop_from(self.get(), head, size, false) };
        }
        if self.is_dedicated(class) {
            return None;
        }
        // SAFETY: `Account::take` and the sentinels set this link, and a tag's account is one of those.
        let shared = unsafe { self.shared.get().unwrap_unchecked() };
        // SAFETY: it is the head of the bin for the class in one of this heap's shared accounts.
        unsafe { self.pop_from(shared, shared.bins[class].peek()?, size, true) }
    }

    /// # Safety
    /// `source` is an account of this heap, and `head` was just read from its bin for the class.
    #[inline(always)]
    unsafe fn pop_from(
        self,
        source: &Account,
        head: NonZeroUsize,
        size: Small,
        is_shared: bool,
    ) -> Option<Live> {
        let turn = self.shard.begin_allocation(size.size())?;
        // SAFETY: the turn gives this thread the bin, whose head is still `head` and of that class.
        let block = unsafe {
            Live::from_free(
                source.bins[size.class()].own().pop_head(head, size.size()),
                size.size(),
            )
        };
        if is_shared {
            // SAFETY: the block is in a shared span of a small class, which is one slice.
            self.label_shared(
                unsafe { LabelCell::in_slice(head.get(), size.class().stride()) },
                size.size(),
            );
        }
        turn.commit();
        Some(block)
    }

    #[inline(always)]
    fn label_shared(self, label: &LabelCell, size: usize) {
        self.shard.borrow(size);
        label.set(Label::new(self.shard.tag(), false));
    }

    /// Like `pop`, when the bin is empty and this thread has freed blocks into the dedicated span.
    #[inline(always)]
    pub(crate) fn restock(self, size: Small) -> Option<Live> {
        let (span, bin) = (self.current(size.class())?, &self.bins[size.class()]);
        let turn = bin.peek().is_none().then(|| self.shard.begin_allocation(size.size()))??;
        // SAFETY: the turn gives this thread the account's bin and its current span.
        let block = unsafe {
            let mut bin = bin.own();
            OwnSpan::new(span).refill_locally(&mut bin).then(|| bin.pop())
        };
        let Some(block) = block.flatten() else {
            turn.cancel();
            return None;
        };
        turn.commit();
        // SAFETY: the block is from a span of the class of `size`.
        Some(unsafe { Live::from_free(block, size.size()) })
    }

    /// Takes and counts a block of any class, unless the current span is exhausted or the credit is.
    #[inline(always)]
    pub(crate) fn take(self, size: AnyClass) -> Option<Live> {
        // Even a turn that fails writes to the account, and all threads share the sentinels.
        if self.is_credited.get() == 0 {
            return None;
        }
        let (class, turn) = (size.class(), self.shard.begin_allocation(size.size())?);
        let source = self.source(class);
        // SAFETY: the source is an account of this heap, so the turn gives this thread its bin and span.
        let block = unsafe {
            let mut bin = source.bins[class].own();
            bin.pop().or_else(|| {
                OwnSpan::new(source.current(class)?).refill(&mut bin).then(|| bin.pop())?
            })
        };
        let Some(block) = block else {
            turn.cancel();
            return None;
        };
        // SAFETY: the block is from a span of the class of `size`.
        let block = unsafe { Live::from_free(block, size.size()) };
        if source != self {
            self.label_shared(block.label(), size.size());
        }
        turn.commit();
        if source != self {
            self.note_shared(class);
        }
        Some(block)
    }

    /// Counts and frees a block, unless that needs more credit. In a shared span it has a `label`.
    ///
    /// # Safety
    /// The block is in `span`. If `is_local`, the span was just seen to be in this account's heap.
    #[inline(always)]
    unsafe fn free(
        self,
        block: Live,
        span: Span,
        label: Option<&LabelCell>,
        is_local: bool,
    ) -> Result<Due, Live> {
        let size = block.size();
        let Some(turn) = self.shard.begin_free(size) else { return Err(block) };
        if label.is_some() {
            self.shard.repay(size);
        }
        // SAFETY: the block is in a span.
        let block = unsafe { block.into_free(label) };
        if !is_local {
            // The count comes first, since another thread may hand the block out as soon as it is pushed.
            turn.commit();
            // SAFETY: the block is this span's.
            let is_due = unsafe { span.free_remote(block) };
            return Ok(if is_due { Due::Review(span) } else { Due::Nothing });
        }
        // SAFETY: the block is this span's and keeps it from ending, and the turn gives this thread
        // the `local` lists of its heap.
        let mut own = unsafe { OwnSpan::new(span) };
        if span.is_calm() {
            // SAFETY: the block is this span's.
            unsafe { own.free_local(block) };
            turn.commit();
            return Ok(Due::Nothing);
        }
        // SAFETY: the span is in this heap, and a turn is under way.
        let block = match unsafe { keep_in_bin(block, size, span) } {
            Ok(()) => {
                turn.commit();
                return Ok(Due::Nothing);
            }
            Err(Refused::ForNow(block)) => block,
            Err(Refused::Draining(block)) => {
                own.end_keeping();
                block
            }
        };
        // SAFETY: the block is this span's.
        unsafe { own.free_local(block) };
        turn.commit();
        Ok(if span.may_be_due() { Due::Review(span) } else { Due::Nothing })
    }
}

/// Keeps a block in the bin, where it is used again while it is in the processor's cache. In its span it
/// would wait for the bin to run out, and in a full one until an eighth of that was free.
///
/// # Safety
/// The block is in `span`, and this thread has a turn on the span's heap.
#[inline(always)]
unsafe fn keep_in_bin(block: FreeBlock, size: usize, span: Span) -> Result<(), Refused> {
    if !span.is_keeping() {
        return Err(Refused::ForNow(block));
    }
    // SAFETY: the block keeps the span from ending and the turn from moving, so this is its account.
    let (source, class): (&Account, _) =
        unsafe { (&*std::ptr::with_exposed_provenance(span.account()), span.class_unchecked()) };
    if source.keeps[class].get() == 0 {
        return Err(Refused::Draining(block));
    }
    // SAFETY: the account is in the heap that the turn is on.
    unsafe { source.bins[class].own() }.keep(block, size)
}

impl MyHeap {
    /// Counts and frees a block in the first slice of one of this heap's spans. `current` is the
    /// account that it is likely to be of, and `heap` gives the thread's heap.
    #[inline(always)]
    pub(crate) fn free_at_hand(
        block: Live,
        current: MyAccount,
        heap: impl Fn() -> MyHeap,
    ) -> Result<Due, Live> {
        // The block is about to be linked, and a store that misses holds up those behind it.
        prefetch(block.address());
        let descriptor = block.descriptor();
        // The third case covers the first, which finds the counters one load sooner.
        if let Some(span) = descriptor.dedicated_to(current.address()) {
            // SAFETY: the span is that of the block's slice, and belongs to this very account.
            unsafe { current.free(block, span, None, true) }
        } else if let Some(span) = descriptor.small_shared_in(heap().address()) {
            // SAFETY: the span is shared, one slice long, and kept from ending by the block.
            let label = unsafe { LabelCell::in_slice(block.address(), span.stride()) };
            let found = label.get();
            // The directory would find the current account too, but its counters would wait for the label.
            let is_current = current.shard.is_of(found.tag_unless_sampled());
            let account = if is_current { Some(current) } else { heap().at_hand(found) };
            let Some(account) = account else { return Err(block) };
            // SAFETY: the span is that of the block's slice, and in the same heap as the account, which
            // is no sentinel, since no block has a sentinel's tag.
            unsafe { account.free(block, span, Some(label), true) }
        } else if let Some(span) = descriptor.dedicated_in(heap().address()) {
            // SAFETY: the block keeps the span from ending, so this was the address of an account,
            // which can be read for ever.
            let account: &Account = unsafe { &*std::ptr::with_exposed_provenance(span.account()) };
            // A thread that has seized the heap may have moved the span since it was compared.
            if account.heap.get().map_or(0, Heap::address) != heap().address() {
                return Err(block);
            }
            let account = MyAccount::new(account);
            // SAFETY: the span is that of the block's slice, and in the same heap as the account.
            unsafe { account.free(block, span, None, true) }
        } else {
            Err(block)
        }
    }

    /// Counts and frees a block of any span, if its account is at hand and has credit.
    #[inline(always)]
    pub(crate) fn free(self, block: Live) -> Result<Due, Live> {
        // The block is about to be linked, and a compare-and-swap would wait for that store.
        prefetch(block.address());
        let descriptor = block.descriptor();
        if let Some(span) = descriptor.small_shared() {
            // SAFETY: the span is shared, one slice long, and kept from ending by the block.
            let label = unsafe { LabelCell::in_slice(block.address(), span.stride()) };
            // SAFETY: the span is that of the block's slice.
            return unsafe { self.free_in(block, span, Some(label)) };
        }
        match descriptor.content() {
            // SAFETY: the block is in this span.
            Content::Dedicated(span) => unsafe { self.free_in(block, span, None) },
            // SAFETY: the block starts in this span, and keeps it from ending until it is pushed.
            Content::Shared(span) => unsafe {
                let label = span.label_at(block.address());
                self.free_in(block, span, Some(label))
            },
            _ => Err(block),
        }
    }

    /// # Safety
    /// The block is in `span`. In a shared span, `label` is its label.
    #[inline(always)]
    unsafe fn free_in(
        self,
        block: Live,
        span: Span,
        label: Option<&LabelCell>,
    ) -> Result<Due, Live> {
        let Some(account) = self.at_hand(label.unwrap_or(span.label()).get()) else {
            return Err(block);
        };
        // SAFETY: the span is the block's, and the account is this heap's.
        unsafe { account.free(block, span, label, span.heap() == self.address()) }
    }
}

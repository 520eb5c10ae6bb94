//! What is done to a span by the one thread that may take its free blocks.

#![allow(unsafe_code)]

use super::Span;
use super::flow::{BIAS, KEEPING, Remote, corrupt};
use super::span::PRISTINE;
use crate::heap::pages::{SLICE, purge};
use crate::heap::spans::holes::{self, BlockSet, PARTS};
use crate::heap::spans::{FreeBlock, FreeList, Label, LabelCell, OwnList};
use crate::os::atomic::Ordering::{Acquire, Relaxed};
use crate::os::{self, Extent};
use crate::vm::run::Run;
use std::marker::PhantomData;

/// A span whose `local` list and unlinked blocks this thread alone may use.
pub(crate) struct OwnSpan<'a>(Span, PhantomData<&'a *const ()>);

impl OwnSpan<'_> {
    /// # Safety
    /// For as long as the result is used, the span does not end, and no other `OwnSpan` of it is used.
    /// Whatever was done through earlier ones happened before.
    #[inline(always)]
    pub(crate) unsafe fn new<'a>(span: Span) -> OwnSpan<'a> {
        OwnSpan(span, PhantomData)
    }

    #[inline(always)]
    fn local(&mut self) -> OwnList<'_> {
        // SAFETY: only an `OwnSpan` leads to this list, and this one is borrowed exclusively.
        unsafe { self.0.0.local.own() }
    }

    /// Frees a block. The span may be gone as soon as this returns.
    ///
    /// # Safety
    /// The block is this span's.
    #[inline(always)]
    pub(crate) unsafe fn free_local(mut self, block: FreeBlock) {
        self.local().push(block);
        // Pairs with `in_use`: whoever ends the span comes after the writes above.
        self.0.0.used.release(self.0.0.used.get().wrapping_sub(1));
    }

    /// Makes the heap's thread keep in a bin what it frees of this span, until the class drains.
    pub(crate) fn begin_keeping(&mut self) {
        self.0.0.used.set(self.0.0.used.get() | KEEPING);
    }

    #[inline(always)]
    pub(crate) fn end_keeping(&mut self) {
        self.0.0.used.set(self.0.0.used.get() & !KEEPING);
    }

    /// Whether the block that was just taken from this span is zeroes after its first word, unless a bin
    /// had kept it.
    pub(crate) fn is_pristine(&self) -> bool {
        self.0.0.class.get() & PRISTINE != 0
    }

    #[inline(always)]
    fn note_reuse(&self) {
        self.0.0.class.set(self.0.0.class.get() & !PRISTINE);
    }

    /// Moves free blocks of a current span into its empty `bin`. Returns false if there are none.
    #[inline(always)]
    pub(crate) fn refill(&mut self, bin: &mut OwnList) -> bool {
        self.refill_locally(bin) || self.take_remote(bin) || self.link_part(bin)
    }

    /// Like `refill`, with only the blocks that the heap's thread has freed.
    #[inline(always)]
    pub(crate) fn refill_locally(&mut self, bin: &mut OwnList) -> bool {
        if self.local().peek().is_none() {
            return false;
        }
        bin.take_from(&mut self.local());
        self.note_reuse();
        let flag = self.0.0.used.get() & KEEPING;
        self.0.0.used.set(flag + BIAS + self.0.shape().capacity() as u16);
        true
    }

    #[inline(always)]
    fn take_remote(&mut self, bin: &mut OwnList) -> bool {
        // A hint only; the swap decides.
        if self.0.0.remote.load(Relaxed) == 0 {
            return false;
        }
        // `Acquire` pairs with `free_remote`. The threshold of a span that is worked on is zero.
        let remote = Remote(self.0.0.remote.swap(0, Acquire));
        self.note_reuse();
        // SAFETY: the freers linked those blocks and gave them up, and the swap took them from the span.
        unsafe { bin.replace(remote.first(self.0.base())) };
        true
    }

    #[inline(never)]
    fn link_part(&mut self, bin: &mut OwnList) -> bool {
        let (span, shape, mut unlinked) = (self.0, self.0.shape(), self.0.0.unlinked.get());
        let (size, end) = (shape.class.size(), span.extent().end);
        let mut blocks = 0..0;
        while blocks.is_empty() && unlinked != 0 {
            let part = unlinked.trailing_zeros() as usize;
            (blocks, unlinked) = (shape.blocks(part..part + 1), unlinked & (unlinked - 1));
        }
        let (base, mut next) = (span.base(), 0);
        for index in blocks.clone().rev() {
            let address = base + index * size;
            // SAFETY: the block is the span's, and nobody has it, since its part was unlinked.
            unsafe {
                FreeBlock::at(address).link(next);
                if shape.is_shared {
                    LabelCell::of(end, index).set(Label::FREE);
                }
            }
            next = address;
        }
        // SAFETY: they were linked just now, and their part is about to lose its bit.
        unsafe { bin.replace(next) };
        // Pairs with `Span::linked_block`.
        span.0.unlinked.release(unlinked);
        !blocks.is_empty()
    }

    /// Takes a block from a list of this span's, and in a hardened build checks the link to the next.
    #[inline(always)]
    pub(crate) fn pop(&self, list: &mut OwnList) -> Option<FreeBlock> {
        let block = list.pop()?;
        if cfg!(feature = "hardened") {
            // SAFETY: an `OwnSpan` does not end.
            unsafe { self.0.check_link(&block) };
        }
        Some(block)
    }

    /// Returns the blocks of the span's `bin`, and says how many they were.
    pub(crate) fn take_back(&mut self, bin: &mut OwnList) -> usize {
        let mut count = 0;
        while let Some(block) = self.pop(bin) {
            count += 1;
            if count > self.0.shape().capacity() {
                corrupt(self.0);
            }
            self.local().push(block);
        }
        self.0.0.used.sub(count as u16);
        count
    }

    /// Gives the system the pages that no survivor needs. The span is in transit.
    pub(crate) fn purge_holes(&mut self) {
        let (span, shape, base) = (self.0, self.0.shape(), self.0.base());
        let mut free = BlockSet::new();
        self.note_reuse();
        let scratch = FreeList::new();
        // SAFETY: the list is this function's own.
        let mut list = unsafe { scratch.own() };
        for is_local in [true, false] {
            _ = if is_local { self.refill_locally(&mut list) } else { self.take_remote(&mut list) };
            while let Some(address) = list.peek() {
                let is_new =
                    |it: &usize| span.block(*it).start == address.get() && !free.contains(*it);
                let index =
                    Some(shape.class.block_index(address.get().wrapping_sub(base) % (8 * SLICE)));
                let index = index.filter(|it| *it < shape.capacity()).filter(is_new);
                free.insert(index.unwrap_or_else(|| corrupt(span)));
                self.pop(&mut list);
            }
        }
        let plan = holes::plan(shape, span.0.unlinked.get(), &free);
        span.0.unlinked.set(plan.unlinked);
        let linked = (0..PARTS).filter(|part| plan.unlinked >> part & 1 == 0);
        for index in
            linked.flat_map(|it| shape.blocks(it..it + 1)).rev().filter(|it| free.contains(*it))
        {
            // SAFETY: the block was taken from the span's free lists above, once.
            self.local().push(unsafe { FreeBlock::at(span.block(index).start) });
            span.0.used.sub(1);
        }
        let mut purged = 0;
        for pages in holes::stretches(!plan.needed) {
            let hole = Extent::at(base + pages.start * holes::PAGE, pages.len() * holes::PAGE);
            let hole = hole.within(span.extent()).narrowed(os::page_size());
            if hole.is_empty() {
                continue;
            }
            // SAFETY: these pages of the span hold only unlinked blocks, their labels, and the unused
            // ends of free ones, which no other thread uses. The run is dropped right after the call.
            purged += purge::hole(&mut unsafe { Run::from_extent(hole) });
        }
        span.0.purged_pages.set((purged / holes::PAGE) as u8);
    }

    /// Notes that the span's holes are committed again.
    pub(crate) fn forget_holes(&mut self) {
        self.0.0.purged_pages.set(0);
    }
}

//! Free blocks, and the lists that link them through their first word.

#![allow(unsafe_code)]

use super::class::address_bits;
use super::{Descriptor, Span};
use crate::heap::pages::page_map;
use crate::os::{Solo, prefetch, prefetch_last, rarely};
use crate::tracker::zeroable;
use std::marker::PhantomData;
use std::num::NonZeroUsize;

/// A block of a span that nobody uses, and that nothing else leads to.
pub(crate) struct FreeBlock(NonZeroUsize, PhantomData<*const ()>);

impl FreeBlock {
    /// # Safety
    /// A block of a span starts at `address`, and nothing else leads to it from now on.
    #[inline(always)]
    pub(super) unsafe fn at(address: usize) -> FreeBlock {
        // SAFETY: the kernel maps no arena at address zero.
        FreeBlock(unsafe { NonZeroUsize::new_unchecked(address) }, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.0.get()
    }

    /// Frees the block into its span without a lock. The span comes back if it may be due.
    #[inline(always)]
    pub(crate) fn send_home(self) -> Option<Span> {
        // SAFETY: the address was covered before the block was handed out, and the block is that span's.
        unsafe {
            let span = page_map::locate::<Descriptor>(self.address()).span();
            span.free_remote(self).then_some(span)
        }
    }

    /// What the block points at, once it has been linked.
    #[inline(always)]
    pub(super) fn next(&self) -> usize {
        // SAFETY: as in `link`, and mapped memory is initialised.
        unsafe { std::ptr::with_exposed_provenance::<usize>(self.address()).read() }
    }

    /// Makes the block point at `next`, which is a free block's address or zero.
    #[inline(always)]
    pub(super) fn link(&self, next: usize) {
        // SAFETY: nobody else uses the block, and every class has room for an aligned word.
        unsafe { std::ptr::with_exposed_provenance_mut::<usize>(self.address()).write(next) }
    }
}

/// A link to a *kept* block has, in its top byte, minus the weight of that block and of the kept
/// ones after it. So taking a block needs no counting. The first link also weighs those refused since.
const WEIGHT: u32 = 56;
/// A hardened build keeps no blocks, since it checks each link against the block's own span.
const KEEPS: bool = !cfg!(feature = "hardened");
/// A list keeps this much weight, since each kept block keeps its span from ending. A block weighs
/// one, and one more for each KiB. Models get there with two blocks.
const MAX_WEIGHT: isize = if cfg!(loom) { 2 } else { 32 };
/// Frees that outrun allocations by chance seldom get this far.
const DRAINING_WEIGHT: isize = MAX_WEIGHT + MAX_WEIGHT / 4;

/// A block that a list would not keep.
pub(crate) enum Refused {
    ForNow(FreeBlock),
    /// More are likely to be refused: so many were in a row, or the list keeps none at all.
    Draining(FreeBlock),
}

/// A constant mask would cost the fast path an instruction and a register. One that is read from the
/// tables costs neither, since the instruction that applies it also tests for an empty list.
#[inline(always)]
fn without_weight(link: usize) -> usize {
    // SAFETY: the pointer is a reference.
    link & unsafe { std::ptr::read_volatile(address_bits()) }
}

/// Free blocks of one span, and before them any that it [keeps](OwnList::keep). Any thread may look
/// at it, and only an [`OwnList`] changes it.
#[repr(transparent)]
pub(crate) struct FreeList(Solo<usize>);

zeroable!(FreeList { 0 });

impl FreeList {
    pub(crate) const fn new() -> FreeList {
        FreeList(Solo::<usize>::new(0))
    }

    /// The address of the first block.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<NonZeroUsize> {
        let link = self.0.get();
        NonZeroUsize::new(if KEEPS { without_weight(link) } else { link })
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.get() == 0
    }

    /// Whether the first block is a kept one.
    #[inline(always)]
    pub(crate) fn keeps_any(&self) -> bool {
        KEEPS && (self.0.get() as isize) < 0
    }

    /// # Safety
    /// Nothing else changes the list while the result is used, and every earlier change happened before.
    #[inline(always)]
    pub(crate) unsafe fn own(&self) -> OwnList<'_> {
        OwnList(self, PhantomData)
    }

    /// Forgets the blocks.
    pub(super) fn clear(&self) {
        self.0.set(0);
    }
}

/// A free list that this thread alone may change.
pub(crate) struct OwnList<'a>(&'a FreeList, PhantomData<*const ()>);

impl OwnList<'_> {
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<NonZeroUsize> {
        self.0.peek()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, block: FreeBlock) {
        block.link(self.0.0.get());
        self.0.0.set(block.address());
    }

    /// Puts a block of any span first, which was used for `size` bytes, unless that would be too much.
    #[inline(always)]
    pub(crate) fn keep(&mut self, block: FreeBlock, size: usize) -> Result<(), Refused> {
        // It may be the next to be handed out, and `pop_head` has had no chance to fetch it.
        prefetch_last(block.address(), size);
        let head = self.0.0.get();
        let weight = (head as isize >> WEIGHT) - 1 - (size >> 10) as isize;
        if KEEPS && weight >= -MAX_WEIGHT {
            block.link(head);
            self.0.0.set((weight as usize) << WEIGHT | block.address());
            return Ok(());
        }
        rarely();
        if weight < -DRAINING_WEIGHT || !self.keeps_any() {
            return Err(Refused::Draining(block));
        }
        // Refused blocks weigh on the first one, so that taking it forgets them.
        self.0.0.set((weight as usize) << WEIGHT | head & ((1 << WEIGHT) - 1));
        Err(Refused::ForNow(block))
    }

    #[inline(always)]
    pub(crate) fn keeps_any(&self) -> bool {
        self.0.keeps_any()
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<FreeBlock> {
        // SAFETY: the head was read just now, and only `self` changes the list.
        self.peek().map(|head| unsafe { self.pop_head(head, 1) })
    }

    /// `size` is what the next block is likely to be asked for, too.
    ///
    /// # Safety
    /// `head` is what `peek` gives.
    #[inline(always)]
    pub(crate) unsafe fn pop_head(&mut self, head: NonZeroUsize, size: usize) -> FreeBlock {
        // SAFETY: only the list leads to its blocks, and each was linked as it came in.
        let next = unsafe { std::ptr::with_exposed_provenance::<usize>(head.get()).read() };
        self.0.0.set(next);
        // The next block is often cold, or in another core's cache.
        prefetch(next);
        prefetch_last(next, size);
        FreeBlock(head, PhantomData)
    }

    /// Empties the list. Blocks that are not taken from the result are lost.
    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = FreeBlock> + use<> {
        let mut next = self.peek();
        self.0.clear();
        std::iter::from_fn(move || {
            let block = FreeBlock(next?, PhantomData);
            next = NonZeroUsize::new(without_weight(block.next()));
            Some(block)
        })
    }

    /// Moves all of `other` into this list, whose own blocks would be lost.
    #[inline(always)]
    pub(super) fn take_from(&mut self, other: &mut OwnList) {
        self.0.0.set(other.0.0.get());
        other.0.0.set(0);
    }

    /// # Safety
    /// `head` is zero, or starts a chain of linked free blocks that nothing else leads to.
    #[inline(always)]
    pub(super) unsafe fn replace(&mut self, head: usize) {
        self.0.0.set(head);
    }
}

//! Free blocks, and the lists that link them through their first word.

#![allow(unsafe_code)]

use crate::os::{Solo, prefetch, prefetch_last};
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

/// Free blocks of one span. Any thread may look at it, and only an [`OwnList`] changes it.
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
        NonZeroUsize::new(self.0.get())
    }

    /// # Safety
    /// Nothing else changes the list while the result is used, and every earlier change happened before.
    #[inline(always)]
    pub(crate) unsafe fn own(&self) -> OwnList<'_> {
        OwnList(self, PhantomData)
    }

    /// Forgets the blocks, whose span has ended.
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
    pub(super) fn push(&mut self, block: FreeBlock) {
        block.link(self.0.0.get());
        self.0.0.set(block.address());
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

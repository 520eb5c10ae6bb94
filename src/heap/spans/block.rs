//! Blocks, and the lists that link free ones through their first word.

#![allow(unsafe_code)]

use crate::os::{Solo, prefetch, prefetch_last};
use std::num::NonZeroUsize;

/// A block that nobody uses, held exclusively. It is at least a word long, and aligned for one.
pub(crate) struct Block(NonZeroUsize);

impl Block {
    /// # Safety
    /// `address` starts a block of a span, which the caller holds exclusively and gives up.
    #[inline(always)]
    pub(crate) unsafe fn at(address: usize) -> Block {
        // SAFETY: no span is at address zero.
        Block(unsafe { NonZeroUsize::new_unchecked(address) })
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.0.get()
    }

    /// The pointer has the arena's provenance, and not that of whoever used the block last.
    #[inline(always)]
    pub(crate) fn into_ptr(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address())
    }

    /// Makes the block point at `next`, a free block's address or zero.
    #[inline(always)]
    pub(super) fn link(&self, next: usize) {
        // SAFETY: the block is held exclusively, and has room for an aligned word.
        unsafe { std::ptr::with_exposed_provenance_mut::<usize>(self.address()).write(next) }
    }
}

/// Free blocks of one span. Only the thread that holds the span's heap touches it.
#[repr(transparent)]
pub(crate) struct FreeList(Solo<usize>);

impl FreeList {
    pub(super) const fn new() -> FreeList {
        FreeList(Solo::<usize>::new(0))
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.get() == 0
    }

    #[inline(always)]
    pub(super) fn push(&self, block: Block) {
        block.link(self.0.get());
        self.0.set(block.address());
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Block> {
        Some(self.first()?.take(1))
    }

    #[inline(always)]
    pub(crate) fn first(&self) -> Option<First<'_>> {
        Some(First { list: self, head: NonZeroUsize::new(self.0.get())? })
    }

    /// Moves all of `other` into this list, which is empty.
    #[inline(always)]
    pub(super) fn take_from(&self, other: &FreeList) {
        self.0.set(other.0.get());
        other.0.set(0);
    }

    /// # Safety
    /// `head` is zero, or starts a chain of linked blocks that the caller holds exclusively.
    #[inline(always)]
    pub(super) unsafe fn replace(&self, head: usize) {
        self.0.set(head);
    }
}

/// The first block of a list, which does not change until this is taken or dropped.
pub(crate) struct First<'a> {
    list: &'a FreeList,
    head: NonZeroUsize,
}

impl First<'_> {
    pub(super) fn address(&self) -> usize {
        self.head.get()
    }

    /// `size` is what the next block is likely to be asked for, too.
    #[inline(always)]
    pub(crate) fn take(self, size: usize) -> Block {
        let First { list, head } = self;
        // SAFETY: the list holds its blocks exclusively, and each was linked as it came in.
        let next = unsafe { std::ptr::with_exposed_provenance::<usize>(head.get()).read() };
        if cfg!(feature = "hardened") {
            super::label::check_link(head.get(), next);
        }
        list.0.set(next);
        // The next block is often cold, or in another core's cache.
        prefetch(next);
        prefetch_last(next, size);
        Block(head)
    }
}

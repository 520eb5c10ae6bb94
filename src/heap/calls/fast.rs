//! The fast paths. They take no lock, use no locked instruction, and need no stack frame.

#![allow(unsafe_code)]

use super::medium::{self, Request};
use crate::heap::spans::{Account, Block, Class, Heap, Owner, Span};
use crate::heap::thread;
use crate::os::{NATIVE, prefetch};
use std::alloc::{GlobalAlloc, Layout};

/// Whether blocks can be handled without the general paths. A hardened build checks each one there.
pub(super) const SHORTCUTS: bool = NATIVE && !cfg!(feature = "hardened");

/// The allocator. All values of this type are the same one.
///
/// ```
/// #[global_allocator]
/// static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Nmt;

impl Nmt {
    /// The allocator. It starts at its first call, and starts no thread.
    pub const fn new() -> Nmt {
        Nmt
    }
}

#[inline(always)]
fn take(account: &Account, layout: Layout) -> Option<*mut u8> {
    let class = Class::small(layout).filter(|_| SHORTCUTS)?;
    let (shard, size) = (&account.shard, layout.size());
    if let Some(first) = account.bins[class].first() {
        return shard.try_allocate(size).then(|| first.take(size).into_ptr());
    }
    if account.is_hot(class) {
        return None;
    }
    // SAFETY: it is this thread's heap or the sentinel, and the class is small.
    unsafe { thread().heap.get().pop_shared(class, size, shard) }.map(Block::into_ptr)
}

/// # Safety
/// The caller gives up the block at `address` in `span`, which is a shared span of a small class in
/// `heap`, and holds that heap.
#[inline(always)]
unsafe fn free_shared(address: usize, size: usize, span: &'static Span, heap: &'static Heap) {
    // SAFETY: by the caller's promise.
    unsafe {
        let label = span.small_label(address);
        match heap.account_at_hand(label.get()) {
            Some(account) if account.shard.try_free(size) => {
                account.shard.repay(size);
                label.set(Owner::NOBODY);
                if span.free_local(Block::at(address)) {
                    span.settle();
                }
            }
            _ => medium::free(address, size, span, heap),
        }
    }
}

/// # Safety
/// The caller gives up the block at `address` in `span`, which is dedicated to `account`, and holds
/// their heap.
#[inline(always)]
unsafe fn free_own(address: usize, size: usize, span: &'static Span, account: &Account) {
    // SAFETY: by the caller's promise.
    unsafe {
        if !account.shard.try_free(size) {
            medium::free(address, size, span, account.heap());
        } else if span.free_local(Block::at(address)) {
            span.settle();
        }
    }
}

// SAFETY: each block is at least as large and as aligned as its layout, and is handed out once until
// it is freed. Every path that is not inlined here is `extern "C"`, so none unwinds.
unsafe impl GlobalAlloc for Nmt {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let account = thread().account.get();
        take(account, layout).unwrap_or_else(|| medium::allocate(Request::from(layout), account))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // Larger blocks may be fresh pages, which the general path leaves untouched.
        if Class::small(layout).is_none() || !SHORTCUTS {
            return super::general::allocate(layout.into(), true);
        }
        // SAFETY: by the caller's promise.
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            // SAFETY: the block is ours, and that long.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if !SHORTCUTS {
            // SAFETY: by the caller's promise.
            return unsafe { super::general::free(pointer.addr(), layout.into()) };
        }
        let (address, size) = (pointer.addr(), layout.size());
        // SAFETY: the caller gives up a block of ours. The current account, and those of the spans
        // in this thread's heap, are this thread's.
        unsafe {
            // The block is about to be linked, and a store alone would fetch it only much later.
            prefetch(address);
            let (span, current) = (Span::at(address), thread().account.get());
            // The third arm covers the first, which finds the counters one load sooner.
            if span.is_dedicated_to(current) {
                free_own(address, size, span, current);
            } else if span.is_small_shared_in(thread().heap.get()) {
                free_shared(address, size, span, thread().heap.get());
            } else if span.is_dedicated_in(thread().heap.get()) {
                free_own(address, size, span, span.account());
            } else {
                medium::free(address, size, span, thread().heap.get());
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: by the caller's promise.
        unsafe { medium::reallocate(pointer, layout.into(), new_size, thread().heap.get()) }
    }
}

//! Blocks of a size class, within the counters' credit, that the fast paths could not handle.

#![allow(unsafe_code)]

use super::fast::SHORTCUTS;
use super::general;
use crate::heap::spans::{Account, Block, Class, Heap, Owner, Span};
use crate::heap::thread;
use std::alloc::Layout;

/// A `Layout` that travels in two registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Request {
    size: usize,
    align: usize,
}

impl From<Layout> for Request {
    #[inline(always)]
    fn from(layout: Layout) -> Request {
        Request { size: layout.size(), align: layout.align() }
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn layout(self) -> Layout {
        // SAFETY: it was made from a layout.
        unsafe { Layout::from_size_align_unchecked(self.size, self.align) }
    }
}

/// Takes a block of a cold class, or of a transient tag, if one is at hand.
#[inline(never)]
pub(super) extern "C" fn allocate(request: Request) -> *mut u8 {
    let (heap, account) = (thread().heap.get(), thread().account.get());
    let (shard, size) = (&account.shard, request.size);
    if let Some(class) = Class::small(request.layout()).filter(|_| SHORTCUTS)
        && account.stays_cold(class)
        && let Some(block) =
            heap.pop_shared(class, Owner::new(shard.tag(), false), || shard.try_allocate(size))
    {
        shard.borrow(size);
        return block.into_ptr();
    }
    refill(request)
}

#[inline(never)]
extern "C" fn refill(request: Request) -> *mut u8 {
    let (heap, account) = (thread().heap.get(), thread().account.get());
    // SAFETY: they are this thread's, or else sentinels, which have no credit.
    match unsafe { take(heap, account, request.layout()) } {
        Some(block) => block.into_ptr(),
        None => general::allocate(request, false),
    }
}

#[inline(never)]
pub(super) extern "C" fn allocate_zeroed(request: Request) -> *mut u8 {
    let (heap, account) = (thread().heap.get(), thread().account.get());
    // Larger blocks may be fresh pages, which the general path leaves untouched.
    let small = Class::small(request.layout());
    // SAFETY: as in `refill`.
    match small.and_then(|_| unsafe { take(heap, account, request.layout()) }) {
        Some(block) => {
            let pointer = block.into_ptr();
            // SAFETY: the block is ours, and that long.
            unsafe { pointer.write_bytes(0, request.size) };
            pointer
        }
        None => general::allocate(request, true),
    }
}

/// Takes and counts a block, if it has a class and the credit allows.
///
/// # Safety
/// Unless `account` has no credit, it is one of `heap`'s, which the calling thread holds.
#[inline(always)]
unsafe fn take(heap: &'static Heap, account: &'static Account, layout: Layout) -> Option<Block> {
    let (shard, size) = (&account.shard, layout.size());
    let class = Class::of(layout).filter(|_| SHORTCUTS && shard.can_allocate(size))?;
    let block = if account.is_hot(class) {
        // SAFETY: by the caller's promise.
        unsafe { heap.take(account, class) }.ok()?
    } else {
        // SAFETY: by the caller's promise.
        let block = unsafe { heap.take_shared(class, Owner::new(shard.tag(), false)) }.ok()?;
        shard.borrow(size);
        heap.warm(account, class);
        block
    };
    shard.count_allocation(size);
    Some(block)
}

/// The account of this thread in which the fast tiers may count a block of `owner`.
#[inline(always)]
fn account_of(owner: Owner) -> Option<&'static Account> {
    let current = thread().account.get();
    if owner == Owner::new(current.shard.tag(), false) {
        Some(current)
    } else if owner.is_sampled() {
        None
    } else {
        thread().heap.get().find(owner.tag())
    }
}

/// Returns a counted block to its span.
///
/// # Safety
/// The caller gives up the block at `address`, which is in `span`. It holds `heap`, or that is the
/// sentinel.
#[inline(always)]
pub(super) unsafe fn put_back(heap: &Heap, span: &'static Span, address: usize) {
    // SAFETY: by the caller's promise.
    let due = unsafe {
        let block = Block::at(address);
        if span.belongs_to(heap) { span.free_local(block) } else { span.free_remote(block) }
    };
    if due {
        span.settle();
    }
}

/// # Safety
/// The caller gives up the block of `size` bytes at `address`, and `slice` describes that address.
#[inline(never)]
pub(super) unsafe extern "C" fn free(address: usize, size: usize, slice: &'static Span) {
    let span = slice.first();
    if span.has_class() {
        let shared = span.is_shared();
        // SAFETY: by the caller's promise.
        let label = unsafe { span.label(address) };
        if let Some(account) = account_of(label.get())
            && account.shard.try_free(size)
        {
            if shared {
                account.shard.repay(size);
                label.set(Owner::NOBODY);
            }
            // SAFETY: by the caller's promise.
            return unsafe { put_back(thread().heap.get(), span, address) };
        }
    }
    // SAFETY: by the caller's promise. On the native back end a free needs no alignment.
    unsafe { general::free(address, Request { size, align: 1 }) }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(never)]
pub(super) unsafe extern "C" fn reallocate(pointer: *mut u8, old: Request, size: usize) -> *mut u8 {
    let new = Request { size, ..old };
    // SAFETY: by the caller's promise.
    unsafe {
        reallocate_small(pointer, old, new)
            .unwrap_or_else(|| general::reallocate(pointer, old, new))
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
unsafe fn reallocate_small(pointer: *mut u8, old: Request, new: Request) -> Option<*mut u8> {
    let old_class = Class::small(old.layout()).filter(|_| SHORTCUTS)?;
    let class = Class::small(new.layout())?;
    let (heap, address) = (thread().heap.get(), pointer.addr());
    // SAFETY: the block is in a span of one slice, since a block of a small class never stays in a
    // larger one. An account with credit is this thread's. The copy fits both blocks.
    unsafe {
        let span = Span::at(address);
        let (label, shared) = (span.label(address), span.is_shared());
        let account = account_of(label.get())?;
        let shard = &account.shard;
        if !(shard.can_free(old.size) && shard.can_allocate(new.size)) {
            return None;
        }
        if class == old_class {
            shard.count_allocation(new.size);
            shard.count_free(old.size);
            if shared {
                shard.borrow(new.size.wrapping_sub(old.size));
            }
            return Some(std::ptr::with_exposed_provenance_mut(address));
        }
        let moved = take(heap, account, new.layout())?.into_ptr();
        shard.count_free(old.size);
        moved.copy_from_nonoverlapping(pointer, old.size.min(new.size));
        if shared {
            shard.repay(old.size);
            label.set(Owner::NOBODY);
        }
        put_back(heap, span, address);
        Some(moved)
    }
}

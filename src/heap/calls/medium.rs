//! Blocks of a size class, within the counters' credit, that the fast paths could not handle.
//!
//! The callers pass in the thread's current account or its heap, either of which may be the sentinel:
//! a library's own access to a thread-local costs a stack frame.

#![allow(unsafe_code)]

use super::fast::SHORTCUTS;
use super::{general, sampling, upkeep};
use crate::heap::spans::{Account, Block, Class, Heap, Label, Owner, Role, Span};
use crate::tracker::budget;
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

/// Takes a block that needs no more than a bin to be restocked from this thread's frees.
#[inline(never)]
pub(super) extern "C" fn allocate(request: Request, account: &'static Account) -> *mut u8 {
    if let Some(class) = Class::small(request.layout()).filter(|_| SHORTCUTS)
        // SAFETY: the account is this thread's, or the sentinel, which has no spans.
        && unsafe { Heap::restock(account, class) }
        && let Some(first) = account.bins[class].first()
        && account.shard.try_allocate(request.size)
    {
        return first.take(request.size).into_ptr();
    }
    refill(request, account)
}

#[inline(never)]
extern "C" fn refill(request: Request, account: &'static Account) -> *mut u8 {
    if !account.shard.can_allocate(request.size) && is_unwatched(account) {
        renew(account, true);
    }
    // SAFETY: it is this thread's, or else the sentinel, which has no credit.
    match unsafe { take(account, request.layout()) } {
        Some(block) => block.into_ptr(),
        None => general::allocate(request, false),
    }
}

/// Gives new credit for frees, and perhaps for allocations.
#[inline(never)]
fn renew(account: &'static Account, may_allocate: bool) {
    let credit = account.shard.renew();
    if may_allocate {
        // A profile that starts again must not find the old sample point passed.
        account.sample_setting.set(0);
        account.shard.allow(credit);
    }
    upkeep::chores(account.heap(), account.shard.tag());
}

/// Whether the account counts for a tag, and no budget or profile has a say in its allocations.
#[inline]
fn is_unwatched(account: &Account) -> bool {
    account.shard.node().is_some_and(|node| sampling::mean() == 0 && !budget::applies_to(node))
}

/// Takes and counts a block, if it has a class and the credit allows.
///
/// # Safety
/// Unless `account` has no credit, the calling thread holds its heap.
#[inline(always)]
unsafe fn take(account: &'static Account, layout: Layout) -> Option<Block> {
    let (heap, shard, size) = (account.heap(), &account.shard, layout.size());
    let class = Class::of(layout).filter(|_| SHORTCUTS && shard.can_allocate(size))?;
    let block = if account.is_hot(class) {
        // SAFETY: by the caller's promise.
        unsafe { heap.take(account, class) }.ok()?
    } else {
        // SAFETY: by the caller's promise.
        let block = unsafe { heap.take_shared(class, Owner::new(shard.tag(), false)) }.ok()?;
        shard.borrow(size);
        heap.promotion.note(account, class, &block);
        block
    };
    shard.count_allocation(size);
    Some(block)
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
pub(super) unsafe extern "C" fn free(
    address: usize,
    size: usize,
    slice: &'static Span,
    heap: &'static Heap,
) {
    // SAFETY: by the caller's promise.
    unsafe {
        if slice.is_shared() {
            let label = Label::of(slice.base(), slice.class(), address);
            if let Some(account) = heap.account_at_hand(label.get())
                && account.shard.try_free(size)
            {
                account.shard.repay(size);
                label.set(Owner::NOBODY);
                return put_back(heap, slice, address);
            }
        } else if slice.has_class() {
            if heap
                .account_at_hand(slice.owner())
                .is_some_and(|account| account.shard.try_free(size))
            {
                return put_back(heap, slice, address);
            }
        } else if slice.role() == Role::Follower {
            return free_further_in(address, size, slice, heap);
        }
        free_on_new_credit(address, size, slice, heap);
    }
}

/// # Safety
/// As for `free`.
#[inline(never)]
unsafe extern "C" fn free_on_new_credit(
    address: usize,
    size: usize,
    span: &'static Span,
    heap: &'static Heap,
) {
    // SAFETY: by the caller's promise. On the native back end a free needs no alignment.
    unsafe {
        if span.has_class()
            && let Some(account) = heap.fetch_account(span.label(address).get())
        {
            if !account.shard.can_free(size) {
                renew(account, is_unwatched(account));
            }
            if account.shard.can_free(size) {
                return free(address, size, span, heap);
            }
        }
        general::free(address, Request { size, align: 1 });
    }
}

/// # Safety
/// As for `free`.
#[inline(never)]
unsafe extern "C" fn free_further_in(
    address: usize,
    size: usize,
    slice: &'static Span,
    heap: &'static Heap,
) {
    // SAFETY: `free` takes a span's first descriptor for any of its blocks.
    unsafe { free(address, size, slice.first(), heap) }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(never)]
pub(super) unsafe extern "C" fn reallocate(
    pointer: *mut u8,
    old: Request,
    size: usize,
    heap: &'static Heap,
) -> *mut u8 {
    let new = Request { size, ..old };
    // SAFETY: by the caller's promise.
    unsafe {
        reallocate_small(pointer, old, new, heap)
            .unwrap_or_else(|| general::reallocate(pointer, old, new))
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
unsafe fn reallocate_small(
    pointer: *mut u8,
    old: Request,
    new: Request,
    heap: &'static Heap,
) -> Option<*mut u8> {
    let old_class = Class::small(old.layout()).filter(|_| SHORTCUTS)?;
    let class = Class::small(new.layout())?;
    let address = pointer.addr();
    // SAFETY: the block is in a span of one slice, since a block of a small class never stays in a
    // larger one. An account with credit is this thread's. The copy fits both blocks.
    unsafe {
        let span = Span::at(address);
        let (label, shared) = (span.label(address), span.is_shared());
        let account =
            heap.account_at_hand(label.get()).or_else(|| heap.fetch_account(label.get()))?;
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
        let moved = take(account, new.layout())?.into_ptr();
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

//! What the fast paths could not handle, and no budget or profile has a say in.
//!
//! The callers pass in the thread's current account or its heap, either of which may be the sentinel:
//! a library's own access to a thread-local costs a stack frame.

use super::request::Request;
use super::{SHORTCUTS, general, lifeboat, sampling};
use crate::heap::heaps::{Due, MyAccount, MyHeap, refill};
use crate::heap::pages::SLICE;
use crate::heap::spans::{AnyClass, Content, Live, Small};
use crate::heap::upkeep;
use crate::os::{self, Extent, Link};
use crate::tracker::{Counts, budget};
use std::alloc::Layout;

/// Is called before a slow allocation has begun, and so may allocate. It starts nmt's threads.
pub(crate) static BEFORE_SLOW_CALL: Link<fn()> = Link::none();

/// Comes first in a slow allocation. Returns false if the block must come from the lifeboat.
#[inline(always)]
fn may_enter() -> bool {
    if os::NATIVE && os::is_interrupted() {
        return false;
    }
    if !cfg!(loom)
        && let Some(hook) = BEFORE_SLOW_CALL.get()
    {
        os::rarely();
        hook();
    }
    true
}

/// Takes a block that needs no more than a bin to be restocked from this thread's frees.
#[inline(never)]
pub(super) extern "C" fn allocate(request: Request, account: MyAccount) -> *mut u8 {
    match Small::of(request.layout()).filter(|_| SHORTCUTS).and_then(|it| account.restock(it)) {
        Some(block) => block.into_ptr(),
        None => allocate_from_span(request, account),
    }
}

#[inline(never)]
extern "C" fn allocate_from_span(request: Request, account: MyAccount) -> *mut u8 {
    if !may_enter() {
        return lifeboat::allocate(request.layout());
    }
    take(account, request.layout())
        .map_or_else(|| general::allocate(request, false), Live::into_ptr)
}

#[inline(never)]
pub(super) extern "C" fn allocate_zeroed(request: Request, account: MyAccount) -> *mut u8 {
    if !may_enter() {
        return lifeboat::allocate(request.layout());
    }
    // Larger blocks may be fresh pages, which the general path leaves untouched.
    match Small::of(request.layout()).and_then(|_| take(account, request.layout())) {
        Some(mut block) => {
            block.zero(Extent::at(block.address(), block.size()));
            block.into_ptr()
        }
        None => general::allocate(request, true),
    }
}

/// Takes and counts a block, if it has a class and nobody has a say in it.
#[inline(always)]
fn take(account: MyAccount, layout: Layout) -> Option<Live> {
    let size = AnyClass::of(layout).filter(|_| SHORTCUTS)?;
    account.take(size).or_else(|| take_on_new_supplies(account, size))
}

#[inline(never)]
fn take_on_new_supplies(account: MyAccount, size: AnyClass) -> Option<Live> {
    if !account.shard.can_allocate(size.size()) {
        if !is_unwatched(account) {
            return None;
        }
        renew(account, true);
        if let Some(block) = account.take(size) {
            return Some(block);
        }
    }
    account
        .shard
        .can_allocate(size.size())
        .then(|| refill::replace_span(account, size.class()))?
        .ok()?;
    account.take(size)
}

/// Whether the account counts for a tag, and no budget or profile has a say in its allocations.
#[inline]
fn is_unwatched(account: MyAccount) -> bool {
    account.shard.node().is_some_and(|node| sampling::mean() == 0 && !budget::applies_to(node))
}

/// Gives new credit for frees, and perhaps for allocations.
#[inline(never)]
fn renew(account: MyAccount, may_allocate: bool) {
    let pace = upkeep::chores(account.heap(), account.shard.tag());
    account.grant(|| {
        let credit = account.shard.renew();
        if may_allocate {
            // A profile that starts again must not find the old sample point passed.
            account.sample_setting.set(0);
            account.shard.allow(credit.min(pace));
        }
    });
}

#[inline(never)]
pub(super) extern "C" fn free(block: Live, heap: MyHeap) {
    match heap.free(block) {
        Ok(Due::Nothing) => {}
        Ok(Due::Review(span)) => general::review(span),
        Err(block) => free_on_new_credit(block, heap),
    }
}

/// Reviews the span that a block was just freed into, if it is still there.
#[cold]
#[inline(never)]
pub(super) extern "C" fn review_span_at(address: usize) {
    if let Content::Dedicated(span) | Content::Shared(span) = Content::at(address) {
        general::review(span);
    }
}

#[inline(never)]
extern "C" fn free_on_new_credit(block: Live, heap: MyHeap) {
    if lifeboat::takes(block.address()) {
        return;
    }
    if let Content::Dedicated(_) | Content::Shared(_) = block.content()
        && let Some(account) = heap.fetch(block.label().get())
    {
        if !account.shard.can_free(block.size()) {
            renew(account, is_unwatched(account));
        }
        if account.shard.can_free(block.size()) {
            return free(block, heap);
        }
    }
    general::free(block);
}

#[inline(never)]
pub(super) extern "C" fn reallocate(block: Live, new: Request, heap: MyHeap) -> *mut u8 {
    if lifeboat::takes(block.address()) {
        return lifeboat::reallocate(block, new.layout());
    }
    reallocate_small(block, new.layout(), heap)
        .map_or_else(|block| reallocate_bulky(block, new, heap), Live::into_ptr)
}

/// Lets a large or huge block grow within the pages that it has.
#[inline(never)]
extern "C" fn reallocate_bulky(mut block: Live, new: Request, heap: MyHeap) -> *mut u8 {
    may_enter();
    let (old_size, size) = (block.size(), new.layout().size());
    // With a larger alignment, a block may have pages for a size at which it would have to be huge.
    if SHORTCUTS
        && new.layout().align() <= SLICE
        && let Content::Large(single) | Content::Huge(single) = block.content()
        && (old_size..=single.extent().len()).contains(&size)
        && let Some(account) = heap.fetch(single.label().get()).filter(|it| is_unwatched(*it))
    {
        account.shard.add(&Counts {
            allocated_bytes: size as u64,
            allocations: 1,
            freed_bytes: old_size as u64,
            frees: 1,
            ..Counts::ZERO
        });
        account.grant(|| account.shard.renew());
        block.set_size(size);
        return block.into_ptr();
    }
    general::reallocate(block, new)
}

#[inline(always)]
fn reallocate_small(mut block: Live, layout: Layout, heap: MyHeap) -> Result<Live, Live> {
    let Some(size) = Small::of(layout).filter(|_| SHORTCUTS) else { return Err(block) };
    let (Content::Dedicated(span) | Content::Shared(span)) = block.content() else {
        return Err(block);
    };
    let has_credit =
        |it: &MyAccount| it.shard.can_free(block.size()) && it.shard.can_allocate(size.size());
    let Some(account) = heap.fetch(block.label().get()).filter(has_credit) else {
        return Err(block);
    };
    if span.class() == size.class() {
        account.shard.count_allocation(size.size());
        account.shard.count_free(block.size());
        if span.is_shared() {
            account.shard.borrow(size.size().wrapping_sub(block.size()));
        }
        block.set_size(size.size());
        return Ok(block);
    }
    let Some(mut moved) = account.pop(size).or_else(|| take(account, layout)) else {
        return Err(block);
    };
    moved.copy_from(&block);
    match MyHeap::free_at_hand(block, account, || heap) {
        Ok(Due::Review(span)) => general::review(span),
        Ok(Due::Nothing) => {}
        Err(block) => free(block, heap),
    }
    Ok(moved)
}

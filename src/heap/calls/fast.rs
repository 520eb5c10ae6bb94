//! The fast paths. They take no lock, use no locked instruction, and need no stack frame.
//!
//! Every path that is not inlined here is `extern "C"`, so that none unwinds.

use super::request::Request;
use super::{SHORTCUTS, general, hardened, medium};
use crate::heap::heaps::{Due, MyAccount, MyHeap};
use crate::heap::spans::{Live, Small};
use crate::heap::threads::thread;
use crate::os::Extent;
use std::alloc::Layout;

/// Returns null if there is no memory.
#[inline(always)]
pub(crate) fn allocate(layout: Layout) -> *mut u8 {
    let account = thread().account.get();
    match Small::of_usual(layout) {
        Some(size) => pop_or_refill(Some(size), layout.into(), account),
        None => allocate_unusual(layout.into(), account),
    }
}

/// The same once more, out of line, so that the usual layouts need not pay for rounding.
#[cold]
#[inline(never)]
extern "C" fn allocate_unusual(request: Request, account: MyAccount) -> *mut u8 {
    pop_or_refill(Small::of(request.layout()), request, account)
}

#[inline(always)]
fn pop_or_refill(size: Option<Small>, request: Request, account: MyAccount) -> *mut u8 {
    match size.filter(|_| SHORTCUTS).and_then(|size| account.pop(size)) {
        Some(block) => block.into_ptr(),
        None => medium::allocate(request, account),
    }
}

#[inline(always)]
pub(crate) fn allocate_zeroed(layout: Layout) -> *mut u8 {
    let account = thread().account.get();
    match Small::of(layout).filter(|_| SHORTCUTS).and_then(|size| account.pop(size)) {
        Some(mut block) => {
            block.zero(Extent::at(block.address(), block.size()));
            block.into_ptr()
        }
        None => medium::allocate_zeroed(layout.into(), account),
    }
}

#[inline(always)]
pub(crate) fn free(block: Live, align: usize) {
    if !SHORTCUTS {
        general::free(block);
    } else if hardened::passes_at_once(&block, align) {
        free_checked(block);
    } else {
        check_and_free(block, align);
    }
}

#[cold]
#[inline(never)]
extern "C" fn check_and_free(block: Live, align: usize) {
    hardened::check(&block, align);
    free_checked(block);
}

#[inline(always)]
fn free_checked(block: Live) {
    let address = block.address();
    match MyHeap::free_at_hand(block, thread().account.get(), || thread().heap.get()) {
        Ok(Due::Nothing) => {}
        // The address is in the right register already, and the span is not.
        Ok(_) => medium::review_span_at(address),
        Err(block) => medium::free(block, thread().heap.get()),
    }
}

/// `layout` has the new size. Returns null if there is no memory, and the block then stays as it is.
#[inline(always)]
pub(crate) fn reallocate(block: Live, layout: Layout) -> *mut u8 {
    hardened::check(&block, layout.align());
    medium::reallocate(block, layout.into(), thread().heap.get())
}

//! The fast paths. They take no lock, use no locked instruction, and need no stack frame.
//!
//! Every path that is not inlined here is `extern "C"`, so that none unwinds.
//!
//! The type parameter has them compiled into the program, as `Caller` explains. The program would share
//! a copy that this crate has made, so each entrance passes a type of its own.

#![expect(clippy::extra_unused_type_parameters, reason = "see `Caller`")]

use super::request::Request;
use super::{SHORTCUTS, general, hardened, medium};
use crate::heap::spans::{Class, Home, Live, Small};
use crate::heap::threads::{Thread, thread};
use crate::os::Extent;
use std::alloc::Layout;

/// Returns null if there is no memory.
#[inline(always)]
pub(crate) fn allocate<C>(layout: Layout) -> *mut u8 {
    allocate_for::<C>(layout.into())
}

#[inline(never)]
extern "C" fn allocate_for<C>(request: Request) -> *mut u8 {
    match Small::of_usual(request.layout()).filter(|_| SHORTCUTS) {
        // Forgetting the alignment, which every class has, frees a register.
        Some(size) => pop(thread(), Some(size))
            .map_or_else(|| medium::allocate(request.unaligned()), Live::into_ptr),
        None => allocate_unusual::<C>(request),
    }
}

/// The same once more, out of line, so that the usual layouts need not pay for rounding.
#[cold]
#[inline(never)]
extern "C" fn allocate_unusual<C>(request: Request) -> *mut u8 {
    pop(thread(), Small::of(request.layout()))
        .map_or_else(|| medium::allocate(request), Live::into_ptr)
}

#[inline(always)]
pub(super) fn pop(thread: &Thread, size: Option<Small>) -> Option<Live> {
    thread.account.get().pop(size.filter(|_| SHORTCUTS)?, &thread.may_allocate)
}

#[inline(always)]
pub(crate) fn allocate_zeroed<C>(layout: Layout) -> *mut u8 {
    allocate_zeroed_for::<C>(layout.into())
}

#[inline(never)]
extern "C" fn allocate_zeroed_for<C>(request: Request) -> *mut u8 {
    match pop(thread(), Small::of(request.layout())) {
        Some(mut block) => {
            block.zero(Extent::at(block.address(), block.size()));
            block.into_ptr()
        }
        None => medium::allocate_zeroed(request),
    }
}

#[inline(always)]
pub(crate) fn free<C>(block: Live, align: usize) {
    if !SHORTCUTS {
        general::free(block);
    } else if hardened::passes_at_once(&block, align) {
        free_for::<C>(block);
    } else {
        check_and_free::<C>(block, align);
    }
}

#[cold]
#[inline(never)]
extern "C" fn check_and_free<C>(block: Live, align: usize) {
    hardened::check(&block, align);
    free_for::<C>(block);
}

/// The current account is tried first, since its counters are then found without waiting for the mark.
#[inline(never)]
extern "C" fn free_for<C>(block: Live) {
    let (thread, mark) = (thread(), block.mark());
    let Some(class) = Class::likely_for(block.size()) else {
        return free_as_marked::<C>(block);
    };
    let home = mark.assuming(class);
    if !thread.account.get().owns(home) {
        free_anothers::<C>(block, home);
    } else if let Err(block) = thread.account.get().free_own(block, home, &thread.may_free) {
        medium::free(block);
    }
}

/// It is out of line so that the case above needs no stack frame.
#[inline(never)]
extern "C" fn free_anothers<C>(block: Live, home: Home) {
    let thread = thread();
    match thread.heap.get().free_at_hand(block, home, &thread.may_free) {
        Ok(()) => {}
        Err(block) if home.has_wrong_class() => free_as_marked::<C>(block),
        Err(block) => medium::free(block),
    }
}

/// For a block whose size does not tell its class, as with a large alignment.
#[cold]
#[inline(never)]
extern "C" fn free_as_marked<C>(block: Live) {
    let (thread, home) = (thread(), block.mark().split());
    if let Err(block) = thread.heap.get().free_at_hand(block, home, &thread.may_free) {
        medium::free(block);
    }
}

/// `layout` has the new size. Returns null if there is no memory, and the block then stays as it is.
#[inline(always)]
pub(crate) fn reallocate(block: Live, layout: Layout) -> *mut u8 {
    hardened::check(&block, layout.align());
    medium::reallocate(block, layout.into())
}

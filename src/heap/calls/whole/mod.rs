//! Whole blocks, for callers that free without a size. Each counts for its capacity, which its
//! descriptor tells. Apart from that they are ordinary blocks, and take the ordinary paths.

#![allow(unsafe_code)]

mod anchor;

use super::placement::{self, Placement};
use super::{fast, general, hardened, lifeboat};
use crate::heap::pages::{self, SLICE};
use crate::heap::spans::{Class, Content, Home, Label, Live, Mark, Small};
use crate::heap::threads::{Thread, thread};
use crate::os;
use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::null_mut;

/// The least alignment of a whole block.
pub(crate) const ALIGN: usize = 16;

/// How many blocks a thread that has never allocated frees before it takes a heap. The C library
/// frees a few after a thread's exit hooks have run, and a heap that was taken then would be lost.
const FREES_WITHOUT_HEAP: u16 = 1024;

thread_local! {
    static FREED_WITHOUT_HEAP: Cell<u16> = const { Cell::new(0) };
}

/// Takes a small block if that needs no call.
#[inline(always)]
pub(crate) fn take_at_hand(size: usize) -> Option<Live> {
    fast::pop(anchor::get()?, small(size))
}

#[inline(always)]
fn small(size: usize) -> Option<Small> {
    Small::filling(size, ALIGN)
}

/// The layout that fills the place of a block of `size` bytes, unless there can be no such block.
#[inline]
fn filled(size: usize, align: usize) -> Option<Layout> {
    let asked = Layout::from_size_align(size.max(1), align.max(ALIGN)).ok()?;
    let capacity = match Class::of(asked) {
        Some(class) => class.size(),
        None => match Placement::of(asked, os::page_size()) {
            Placement::Large(len) => len,
            _ => asked.size().next_multiple_of(SLICE),
        },
    };
    Layout::from_size_align(capacity, asked.align()).ok()
}

/// `align` is a power of two. Returns null if there is no memory.
#[inline]
pub(crate) fn allocate(size: usize, align: usize, zeroed: bool) -> *mut u8 {
    anchor::set();
    let Some(layout) = filled(size, align) else { return null_mut() };
    let pointer =
        if zeroed { fast::allocate_zeroed::<Live>(layout) } else { fast::allocate::<Live>(layout) };
    if Class::of(layout).is_some() {
        pointer
    } else {
        // SAFETY: the heap has just returned it for that size.
        unsafe { count_for_capacity(pointer, layout.size()) }
    }
}

/// Makes a block count for its capacity, in the rare case that it got more than its layout foretold.
///
/// # Safety
/// `pointer` is null, or a block that counts for `size` bytes and that nothing else uses.
unsafe fn count_for_capacity(pointer: *mut u8, size: usize) -> *mut u8 {
    if !pointer.is_null() && !lifeboat::holds(pointer.addr()) {
        // SAFETY: it is not null, so it is such a block.
        let block = unsafe { Live::from_raw(pointer, size) };
        if block.capacity() != size {
            general::count_whole(block);
        }
    }
    pointer
}

/// Frees a block of a span if that needs no more than the fast paths, and otherwise calls `rest`.
///
/// # Safety
/// As for [`find`], and the caller gives the block up. It may pass the pointer to `rest`.
#[inline(always)]
pub(crate) unsafe fn free_or(pointer: *mut u8, rest: unsafe extern "C" fn(*mut u8)) {
    if let (Some(thread), Some(home)) = (anchor::get(), Mark::at(pointer.addr()).map(Mark::split)) {
        // SAFETY: the pointer is in a span, so it is a whole block, which counts for the size of its class.
        let (block, account) =
            (unsafe { Live::from_raw(pointer, home.class.size()) }, thread.account.get());
        if hardened::passes_at_once(&block, ALIGN) {
            if !account.owns(home) {
                // SAFETY: the conditions are the same.
                return unsafe { free_anothers_or(block, home, thread, rest) };
            }
            if account.free_own(block, home, &thread.may_free).is_ok() {
                return;
            }
        }
    }
    if !pointer.is_null() {
        // SAFETY: that is this function's condition.
        unsafe { rest(pointer) }
    }
}

/// It is out of line so that the usual case needs no stack frame.
///
/// # Safety
/// The block's pointer may be passed to `rest`.
#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it, and it must not unwind")]
unsafe extern "C" fn free_anothers_or(
    block: Live,
    home: Home,
    thread: &Thread,
    rest: unsafe extern "C" fn(*mut u8),
) {
    if let Err(block) = thread.heap.get().free_at_hand(block, home, &thread.may_free) {
        // SAFETY: that is this function's condition.
        unsafe { rest(block.into_ptr()) }
    }
}

/// The block at `pointer`, or `None` if that is outside the heap. It aborts for a place in the heap
/// that holds no block.
///
/// # Safety
/// If `pointer` is in a span or starts a block, it is a whole block that nothing else frees meanwhile.
#[inline(always)]
pub(crate) unsafe fn find(pointer: *mut u8) -> Option<Live> {
    let size = match Content::at(pointer.addr()) {
        Content::Span(span) => span.class().size(),
        Content::Large(it) | Content::Huge(it) if it.extent().start == pointer.addr() => {
            it.extent().len()
        }
        // SAFETY: the conditions are the same.
        _ => return unsafe { lifeboat::find(pointer) }.or_else(|| expect_outside(pointer.addr())),
    };
    // SAFETY: it is in a span or starts a block, so it is a whole one, which counts for that size.
    Some(unsafe { Live::from_raw(pointer, size) })
}

#[cold]
fn expect_outside(address: usize) -> Option<Live> {
    if !os::is_interrupted()
        && pages::arena_from(address).is_some_and(|arena| arena.start <= address)
    {
        os::die(format_args!("no block is in use at {address:#x}: was it freed twice?"));
    }
    None
}

/// An alignment for which the block would have been placed as it is.
#[inline(always)]
fn alignment_of(block: &Live) -> usize {
    let has_class = || filled(block.size(), ALIGN).and_then(Class::of).is_some();
    let is_checked_run = hardened::IS_ON && matches!(block.content(), Content::Large(_));
    let is_aligned = block.address().is_multiple_of(2 * SLICE);
    if is_checked_run && is_aligned && has_class() { 2 * SLICE } else { ALIGN }
}

#[inline]
pub(crate) fn free(block: Live) {
    anchor::set();
    let align = alignment_of(&block);
    if anchor::get().is_some_and(|it| it.home().is_none())
        && FREED_WITHOUT_HEAP.get() < FREES_WITHOUT_HEAP
        && !lifeboat::takes(block.address())
    {
        FREED_WITHOUT_HEAP.set(FREED_WITHOUT_HEAP.get() + 1);
        hardened::check(&block, align);
        return general::free_in(thread().home(), block);
    }
    fast::free::<Live>(block, align);
}

/// The block that a reallocation of `block` gives, if that is a small one at hand under the current
/// tag. Unless it is the same block, the caller then frees `block`.
#[inline(always)]
pub(crate) fn reallocate_at_hand(block: &Live, size: usize) -> Option<*mut u8> {
    let (thread, size) = (anchor::get()?, small(size)?);
    hardened::check(block, alignment_of(block));
    if size.size() == block.size() {
        return Some(std::ptr::with_exposed_provenance_mut(block.address()));
    }
    if lifeboat::holds(block.address())
        || block.label() != Label::new(thread.account.get().shard.tag(), false)
    {
        return None;
    }
    let mut moved = fast::pop(thread, Some(size))?;
    moved.copy_from(block);
    Some(moved.into_ptr())
}

/// Returns null if there is no memory, and the block then stays as it is.
#[inline(never)]
pub(crate) fn reallocate(block: Live, size: usize) -> *mut u8 {
    let (Some(mut layout), old) = (filled(size, alignment_of(&block)), block.size()) else {
        return null_mut();
    };
    if layout.size() == old {
        return block.into_ptr();
    }
    if Class::of(layout).is_none() {
        // A run that grows gets room to grow further, and keeps that room until it shrinks below it.
        let ample = placement::ample(layout.size());
        match block.content() {
            Content::Large(_) if (layout.size()..=ample).contains(&old) => return block.into_ptr(),
            Content::Large(_) if layout.size() > old && layout.size() <= pages::MAX_RUN => {
                layout = filled(ample, layout.align()).unwrap_or(layout);
            }
            Content::Huge(_) if placement::stays_huge(layout, os::page_size()) => {
                let len = layout.size().next_multiple_of(SLICE);
                layout = filled(len, layout.align()).unwrap_or(layout);
            }
            _ => {}
        }
    }
    // SAFETY: the heap has just returned it for that size.
    unsafe { count_for_capacity(fast::reallocate(block, layout), layout.size()) }
}

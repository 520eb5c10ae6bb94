//! The front door for C: `malloc` and its family, as glibc's manual describes them.
//!
//! The linker exports these from the executable because the C library has them too, so they also
//! serve that library and all others. None calls another by name: the compiler knows these names,
//! and might turn such a call into one of the caller itself. `forwarding` has those that must.

#![allow(unsafe_code)]

#[cfg(target_env = "gnu")]
mod aliases;
mod errno;
mod foreign;
mod forwarding;
pub(crate) mod next;
mod statistics;

use crate::heap::Live;
use crate::heap::whole::{self, ALIGN};
use crate::os::{self, Extent};
use std::ffi::c_int;
use std::ptr::null_mut;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size)
}

#[inline(always)]
fn allocate(size: usize) -> *mut u8 {
    whole::take_at_hand(size).map_or_else(|| allocate_slowly(size, ALIGN, false), Live::into_ptr)
}

#[inline(never)]
extern "C" fn allocate_slowly(size: usize, align: usize, zeroed: bool) -> *mut u8 {
    or_no_memory(whole::allocate(size, align, zeroed))
}

#[inline]
fn or_no_memory(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() { errno::fail(libc::ENOMEM) } else { pointer }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    allocate_zeroed(count.saturating_mul(size))
}

#[inline(always)]
fn allocate_zeroed(size: usize) -> *mut u8 {
    let Some(mut block) = whole::take_at_hand(size) else {
        return allocate_slowly(size, ALIGN, true);
    };
    block.zero(Extent::at(block.address(), block.size()));
    block.into_ptr()
}

/// # Safety
/// `pointer` is null, or came from a `malloc` family and has not been freed. The caller gives it up.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free(pointer: *mut u8) {
    // SAFETY: the conditions are the same.
    unsafe { release(pointer) }
}

/// # Safety
/// As for [`free`].
#[inline(always)]
unsafe fn release(pointer: *mut u8) {
    // SAFETY: this family hands out only *whole* blocks, whose size follows from their address.
    unsafe { whole::free_or(pointer, release_slowly) }
}

/// # Safety
/// As for [`free`], and `pointer` is not null.
#[inline(never)]
unsafe extern "C" fn release_slowly(pointer: *mut u8) {
    // SAFETY: a block of this family is a whole one of nmt's, or else is outside nmt's heap.
    unsafe {
        match whole::find(pointer) {
            Some(block) => whole::free(block),
            None => foreign::free(pointer),
        }
    }
}

/// # Safety
/// As for [`free`], but the caller keeps the block if there is no memory.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn realloc(pointer: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the conditions are the same.
    unsafe { resize(pointer, size) }
}

/// # Safety
/// As for [`realloc`].
#[inline(always)]
unsafe fn resize(pointer: *mut u8, size: usize) -> *mut u8 {
    if pointer.is_null() {
        return allocate(size);
    }
    // SAFETY: as in `release_slowly`.
    unsafe {
        // musl's own gives a block of no bytes, and code that is written for it expects one.
        if size == 0 && cfg!(target_env = "gnu") {
            release_slowly(pointer);
            return null_mut();
        }
        let Some(block) = whole::find(pointer) else { return foreign::realloc(pointer, size) };
        let Some(moved) = whole::reallocate_at_hand(&block, size) else {
            return or_no_memory(whole::reallocate(block, size));
        };
        if moved != pointer {
            release(pointer);
        }
        moved
    }
}

/// # Safety
/// `pointer` is null, or came from a `malloc` family and has not been freed.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn malloc_usable_size(pointer: *mut u8) -> usize {
    if pointer.is_null() {
        return 0;
    }
    // SAFETY: as in `release_slowly`. The block is only looked at.
    unsafe { whole::find(pointer).map_or_else(|| foreign::usable_size(pointer), |it| it.size()) }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    match align.is_power_of_two() {
        true => allocate_slowly(size, align, false),
        false => errno::fail(libc::EINVAL),
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn memalign(align: usize, size: usize) -> *mut u8 {
    allocate_aligned(align, size)
}

/// As in glibc, an alignment that is no power of two is rounded up to one.
#[inline(always)]
fn allocate_aligned(align: usize, size: usize) -> *mut u8 {
    match align.checked_next_power_of_two() {
        Some(align) => allocate_slowly(size, align, false),
        None => errno::fail(libc::EINVAL),
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn posix_memalign(
    out: &mut std::mem::MaybeUninit<*mut u8>,
    align: usize,
    size: usize,
) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let pointer = whole::allocate(size, align, false);
    if pointer.is_null() {
        return libc::ENOMEM;
    }
    out.write(pointer);
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn valloc(size: usize) -> *mut u8 {
    allocate_slowly(size, os::page_size(), false)
}

/// A whole block is a multiple of its alignment, so the size needs no rounding here.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pvalloc(size: usize) -> *mut u8 {
    allocate_slowly(size, os::page_size(), false)
}

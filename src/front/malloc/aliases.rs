//! The second names of glibc's functions, by which a program that wraps `malloc` reaches the allocator.
//!
//! Such a program rarely wraps the whole family. Were these left to glibc, its `free` would hand glibc
//! the blocks that came from nmt's `posix_memalign`.
//!
//! Each passes an argument through `black_box`, so that its code differs from that of the function
//! with the usual name. Otherwise the compiler would merge the two, and this crate's calls of the
//! program's own `realloc` or `free` would come here instead.

use super::{allocate, allocate_aligned, allocate_zeroed, release, resize};
use crate::os;
use std::hint::black_box;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __libc_malloc(size: usize) -> *mut u8 {
    allocate(black_box(size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __libc_calloc(count: usize, size: usize) -> *mut u8 {
    allocate_zeroed(count.saturating_mul(black_box(size)))
}

/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn __libc_free(pointer: *mut u8) {
    // SAFETY: the conditions are the same.
    unsafe { release(black_box(pointer)) }
}

/// # Safety
/// As for `realloc`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn __libc_realloc(pointer: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the conditions are the same.
    unsafe { resize(pointer, black_box(size)) }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __libc_memalign(align: usize, size: usize) -> *mut u8 {
    allocate_aligned(align, black_box(size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __libc_valloc(size: usize) -> *mut u8 {
    allocate_aligned(os::page_size(), black_box(size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __libc_pvalloc(size: usize) -> *mut u8 {
    allocate_aligned(os::page_size(), black_box(size))
}

//! The functions that call the process's `realloc` and `free`, whoever defines those.
//!
//! A program may bring its own `malloc`, and need not define these, since glibc's forward in the same way.
//! Each takes the address from the loader's table. `black_box` keeps the compiler from using nmt's instead.

use std::ffi::c_void;
use std::hint::black_box;

/// # Safety
/// As for `realloc`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn reallocarray(pointer: *mut c_void, count: usize, size: usize) -> *mut c_void {
    let Some(size) = count.checked_mul(size) else {
        return super::errno::fail(libc::ENOMEM).cast();
    };
    let realloc: unsafe extern "C" fn(_, _) -> _ = libc::realloc;
    // SAFETY: the conditions are the same.
    unsafe { black_box(realloc)(pointer, size) }
}

/// # Safety
/// As for `free`.
#[inline(always)]
unsafe fn free(pointer: *mut c_void) {
    let free: unsafe extern "C" fn(_) = libc::free;
    // SAFETY: the conditions are the same.
    unsafe { black_box(free)(pointer) }
}

/// # Safety
/// As for `free`. The size is not needed, and would not be the one that the block counts for.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free_sized(pointer: *mut c_void, _size: usize) {
    // SAFETY: the conditions are the same.
    unsafe { free(pointer) }
}

/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free_aligned_sized(pointer: *mut c_void, _align: usize, _size: usize) {
    // SAFETY: the conditions are the same.
    unsafe { free(pointer) }
}

/// Programs that were linked with glibc before 2.26 may call it.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn cfree(pointer: *mut c_void) {
    // SAFETY: the conditions are the same.
    unsafe { free(pointer) }
}

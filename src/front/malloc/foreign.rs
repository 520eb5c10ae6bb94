//! Blocks that are not nmt's go back to the allocator that it displaced.
//!
//! A library that is opened with `RTLD_DEEPBIND` still calls that one, and may hand its blocks out.

use super::next::Next;
use crate::os;
use std::ffi::c_void;
use std::mem::transmute;

static FREE: Next = Next::named(c"free");
static REALLOC: Next = Next::named(c"realloc");
static USABLE_SIZE: Next = Next::named(c"malloc_usable_size");

/// The displaced function to call for `pointer`. It aborts if there is none, and in a hardened build,
/// which trusts no pointer that it cannot check.
fn handler(next: &Next, pointer: *mut u8) -> *mut c_void {
    let function = next.address();
    if function.is_null() || cfg!(feature = "hardened") {
        os::die(format_args!("the pointer {pointer:p} is not nmt's, or was freed already"));
    }
    function
}

/// # Safety
/// `pointer` is a block of the displaced allocator, which the caller gives up.
#[cold]
pub(super) unsafe fn free(pointer: *mut u8) {
    type Free = unsafe extern "C" fn(*mut u8);
    // SAFETY: that is the type of `free`, and the block is its own.
    unsafe { transmute::<*mut c_void, Free>(handler(&FREE, pointer))(pointer) }
}

/// # Safety
/// As for [`free`].
#[cold]
pub(super) unsafe fn realloc(pointer: *mut u8, size: usize) -> *mut u8 {
    type Realloc = unsafe extern "C" fn(*mut u8, usize) -> *mut u8;
    // SAFETY: that is the type of `realloc`, and the block is its own.
    unsafe { transmute::<*mut c_void, Realloc>(handler(&REALLOC, pointer))(pointer, size) }
}

/// # Safety
/// `pointer` is a block of the displaced allocator.
#[cold]
pub(super) unsafe fn usable_size(pointer: *mut u8) -> usize {
    type UsableSize = unsafe extern "C" fn(*mut u8) -> usize;
    // SAFETY: that is the type of `malloc_usable_size`, and the block is its own.
    unsafe { transmute::<*mut c_void, UsableSize>(handler(&USABLE_SIZE, pointer))(pointer) }
}

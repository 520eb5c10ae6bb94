//! The calling thread's `errno`.

use std::cell::Cell;
use std::ffi::c_int;

fn errno() -> &'static Cell<c_int> {
    // SAFETY: it is this thread's for all of its life, and a `Cell` keeps the reference on it.
    unsafe { &*libc::__errno_location().cast() }
}

/// Sets it, and returns null.
#[cold]
pub(super) fn fail(code: c_int) -> *mut u8 {
    errno().set(code);
    std::ptr::null_mut()
}

//! The calling thread's `errno`.

/// Sets it, and returns null.
#[cold]
pub(super) fn fail(code: std::ffi::c_int) -> *mut u8 {
    // SAFETY: the address is that of this thread's own, and is valid for all of its life.
    unsafe { *libc::__errno_location() = code };
    std::ptr::null_mut()
}

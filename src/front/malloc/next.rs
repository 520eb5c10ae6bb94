//! The functions that nmt's have displaced, which are usually the C library's.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// A displaced function. It is looked up only when needed, since `dlsym` may call `malloc` and takes
/// the loader's lock.
pub(crate) struct Next {
    name: &'static CStr,
    /// Every thread stores the same address, of code that is loaded already, so `Relaxed` is enough.
    address: AtomicPtr<c_void>,
}

impl Next {
    pub(crate) const fn named(name: &'static CStr) -> Next {
        Next { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Null if there is no such function, as in a static build.
    pub(crate) fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() && !cfg!(target_feature = "crt-static") {
            // SAFETY: the name is terminated.
            let found = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
            self.address.store(found, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

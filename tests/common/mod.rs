//! What the test targets share. Each includes this file with `#[path]`.
//!
//! Only nmt, libc and rustix may be used here, since the heap's tests are also built with no more.

#![allow(dead_code, reason = "no target uses all of it")]

pub mod child;
#[cfg(target_os = "linux")]
pub mod process;
pub mod sums;

/// A block from the C library's own allocator, even where the `malloc` feature has displaced it.
#[cfg(target_os = "linux")]
pub fn c_library_block(size: usize) -> *mut std::ffi::c_void {
    type Malloc = unsafe extern "C" fn(usize) -> *mut std::ffi::c_void;
    // SAFETY: the name is terminated, and that is the function's type. A static build finds none.
    unsafe {
        let displaced: Option<Malloc> =
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"malloc".as_ptr()));
        std::hint::black_box(
            displaced.filter(|_| cfg!(feature = "malloc")).unwrap_or(libc::malloc)(size),
        )
    }
}

pub fn tag(name: &str) -> nmt::Tag {
    nmt::Tag::named(name).unwrap()
}

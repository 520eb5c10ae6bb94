//! What the test targets share. Each includes this file with `#[path]`.
//!
//! Only nmt, libc and rustix may be used here, since the heap's tests are also built with no more.

#![allow(dead_code, reason = "no target uses all of it")]

pub mod child;
#[cfg(target_os = "linux")]
pub mod process;
pub mod sums;

/// A block from the C library's own allocator, which the `malloc` feature leaves under another name.
#[cfg(target_os = "linux")]
pub fn c_library_block(size: usize) -> *mut std::ffi::c_void {
    unsafe extern "C" {
        #[cfg_attr(all(feature = "malloc", target_env = "gnu"), link_name = "__libc_malloc")]
        safe fn malloc(size: usize) -> *mut std::ffi::c_void;
    }
    std::hint::black_box(malloc(size))
}

pub fn tag(name: &str) -> nmt::Tag {
    nmt::Tag::named(name).unwrap()
}

//! What the test targets share. Each includes this file with `#[path]`.
//!
//! Only nmt, libc and rustix may be used here, since the heap's tests are also built with no more.

#![allow(dead_code, reason = "no target uses all of it")]

pub mod child;
#[cfg(target_os = "linux")]
pub mod process;
pub mod sums;

pub fn tag(name: &str) -> nmt::Tag {
    nmt::Tag::named(name).unwrap()
}

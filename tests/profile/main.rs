//! The heap profiler, through its public API.

#![cfg(all(feature = "profile", target_os = "linux", not(nmt_portable)))]

#[path = "../common/mod.rs"]
mod common;

mod death;
mod estimates;
mod format;
mod hazards;
mod stacks;
mod support;
mod tools;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

//! A process lives and ends on nmt as it would without it.
#![cfg(all(target_os = "linux", not(nmt_portable)))]

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod support;

mod descriptors;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod filters;
mod forks;
mod privileges;
mod signals;
mod threads;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

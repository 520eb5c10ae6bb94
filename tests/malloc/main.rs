//! The `malloc` feature: the C functions, and what they count. Real C programs are in preload/tests.
#![cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]

#[path = "../common/mod.rs"]
mod common;

mod c;
mod contract;
mod counting;
mod library;
mod script;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A size for each way in which a block can be placed.
const SIZES: [usize; 8] = [0, 1, 100, 5000, 40 * KIB, 300 * KIB + 1, 5 * MIB, 70 * MIB + 1];

//! Virtual and resident memory, and the events and probes that tell of them.

#![cfg(all(target_os = "linux", target_pointer_width = "64", not(nmt_portable)))]

#[path = "../common/mod.rs"]
mod common;

mod cgroups;
#[allow(dead_code, reason = "the heap's tests use more of it")]
#[path = "../heap/clock.rs"]
mod clock;
mod code;
mod delivery;
mod events;
#[cfg(feature = "gdb")]
mod gdb_jit;
mod jitdump;
mod machine_code;
mod map;
mod perf_map;
mod records;
mod regions;
mod resident;
mod support;
mod tracers;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

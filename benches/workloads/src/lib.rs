//! The programs that every contender runs.
//!
//! Each does a fixed amount of seeded work and returns a checksum, which the race compares across
//! contenders. The loops that allocate are compiled here, once, so every allocator is called from
//! the same machine code, and none is inlined into it.

pub mod block;
mod catalog;
pub mod figure;
pub mod json;
mod large;
mod preloaded;
mod programs;
pub mod small;
mod spots;
mod tags;
mod threads;

use std::process::ExitCode;

pub use harness::process;
pub use tags::{NoTags, TAG_COUNT, Tags};

/// The `main` of a contender. See [`harness::main`].
pub fn main<T: Tags>() -> ExitCode {
    harness::main(&catalog::all::<T>())
}

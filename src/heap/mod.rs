//! The allocator. Its folders, each of which uses only those before it:
//!
//! - `pages`: arenas, runs of slices, huge blocks, and when memory goes back to the system;
//! - `spans`: size classes, span descriptors, and the heap that a thread allocates from;
//! - `threads`: which heap and tag a thread has;
//! - `calls`: allocate, free and reallocate, from the fast paths to the general ones.

mod calls;
mod fork;
mod pages;
mod spans;
mod survey;
mod threads;

#[cfg(feature = "profile")]
pub(crate) use calls::sampling;
pub use calls::{Nmt, trim};
#[allow(unused_imports, reason = "the readers are about to use it")]
pub(crate) use calls::{ON_REFUSAL, decay};
pub(crate) use fork::generation;
pub(crate) use survey::{owner_at, survey};
pub(crate) use threads::{Meter, Restore, thread};

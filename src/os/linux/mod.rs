//! The Linux back end.

mod advice;
mod memory;
mod stderr;
mod thread;

pub(crate) use advice::*;
pub(crate) use memory::*;
pub(crate) use stderr::*;
pub(crate) use thread::*;

/// Whether the heap runs on its own mappings.
pub(crate) const NATIVE: bool = true;

//! What the sampler remembers, and the file that it is kept in.
//!
//! A history is a list of *records*. Each is framed, checksummed and complete in itself, so the
//! same bytes serve in memory and on disk, and keeping a history bounded is only a matter of
//! leaving records out. `docs/recording-format.md` specifies the bytes.
//!
//! This layer knows nothing of the allocator. The sampler fills it and the command reads it.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux writes files"))]

pub(crate) mod codec;
pub(crate) mod file;
pub(crate) mod frame;
pub(crate) mod heaviest;
pub(crate) mod history;
pub(crate) mod model;
#[cfg(any(feature = "cli", test))]
pub(crate) mod reader;
mod retention;
pub(crate) mod sample;
#[cfg(feature = "sampling")]
pub(crate) mod stacks;
pub(crate) mod trace;
mod wire;

#[cfg(test)]
mod tests;

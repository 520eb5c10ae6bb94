//! What the sampler remembers.
//!
//! A history is a list of *records*. Each is framed, checksummed and complete in itself, so the
//! same bytes serve in memory and on disk, and keeping a history bounded is only a matter of
//! leaving records out. `docs/recording-format.md` specifies the bytes.
//!
//! The sampler fills it and the command reads it.

mod capture;
pub mod codec;
pub mod frame;
pub mod heaviest;
pub mod history;
mod model;
pub mod reader;
pub mod retention;
mod sample;
#[cfg(feature = "sampling")]
pub mod stacks;
pub mod trace;
mod wire;

pub use model::*;
pub use sample::*;

#[cfg(test)]
mod tests;

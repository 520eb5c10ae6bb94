//! The address space: what is mapped, for whom, and which code lies in it.
//!
//! One lock covers the range model, the code map, the bootstrap ledger and the metadata arena, since
//! the model lives in the arena and the arena is recorded in the model. Events about ranges and code
//! are emitted under it, so subscribers see them in the order in which they took effect.

mod arena;
mod code;
#[cfg(not(loom))]
pub(super) mod layout;
mod ledger;
mod metadata;
mod model;
mod promise;
mod ranges;
pub(crate) mod slab;
mod tree;

pub(crate) use super::cells::text::{SharedText, Text};
pub(crate) use super::code::Code;
pub use super::code::Kind;
#[cfg(feature = "sampling")]
pub(crate) use metadata::zeroed;
pub(crate) use metadata::{catch_up, get_or_make, keep, make};
pub(crate) use promise::Promise;
pub(crate) use ranges::{Change, Origin, State};

pub(crate) use model::{EVERYWHERE, SPACE, Space};

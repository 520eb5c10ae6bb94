//! Changing a tag's figures: through a thread's shard or directly, and on to the gauges and limits.

pub(super) mod changes;
pub(super) mod crossings;
mod publish;
pub(crate) mod shard;

pub(super) use publish::transfer;
pub(crate) use publish::{Batch, apply};

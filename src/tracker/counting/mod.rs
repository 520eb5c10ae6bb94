//! Changing a tag's figures: through a thread's shard or directly, and on to the gauges and limits.

pub(super) mod crossings;
mod publish;
pub(crate) mod shard;

pub(crate) use publish::apply;
pub(super) use publish::transfer;

/// The most by which a shard's published change lags its true one.
pub(crate) const MAX_LAG: u64 = 64 << 10;

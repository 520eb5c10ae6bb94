//! The record of each tag, the locks over it, and the way to it from an id. Nothing here takes
//! memory or emits an event.

pub(crate) mod builtin;
mod counter;
mod counts;
pub(super) mod directory;
mod gauges;
mod id;
mod limits;
mod node;
mod shard_counts;
pub(super) mod slots;
pub(super) mod stripe;

pub(super) use counter::Urgency;
pub(super) use counts::Side;
pub use counts::Usage;
pub(crate) use counts::{Counts, not_negative};
pub(super) use gauges::Movement;
pub(crate) use id::TagId;
pub use limits::{Budget, Limit};
pub(crate) use node::Node;
pub(super) use node::Role;
pub(super) use shard_counts::ShardCounts;

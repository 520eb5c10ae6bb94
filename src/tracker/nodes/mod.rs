//! The record of each tag, the locks over it, and the way to it from an id. Nothing here takes
//! memory or emits an event.

pub(crate) mod builtin;
mod counter;
mod counts;
pub(super) mod directory;
mod gauges;
mod limits;
mod node;
mod shard_counts;
pub(super) mod slots;
pub(super) mod stripe;
mod watch;

pub(super) use counter::Urgency;
pub(crate) use gauges::MAX_LAG;
pub(super) use gauges::Movement;
pub(crate) use limits::BUDGETS;
pub use nmt_model::figures::{Budget, Limit, Usage};
pub(crate) use nmt_model::figures::{Counts, TagId, not_negative};
pub(crate) use node::Node;
pub(super) use shard_counts::ShardCounts;
pub(crate) use watch::{Watch, Watcher};

crate::tracker::cells::layout! {
    .and(builtin::LAYOUT)
    .and(counter::LAYOUT)
    .and(counts::LAYOUT)
    .and(directory::LAYOUT)
    .and(gauges::LAYOUT)
    .and(limits::LAYOUT)
    .and(node::LAYOUT)
    .and(shard_counts::LAYOUT)
    .and(slots::LAYOUT)
}

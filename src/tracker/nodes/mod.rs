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
mod watch;

pub(super) use counter::Urgency;
#[cfg(feature = "cli")]
pub(crate) use counter::unpack;
pub use counts::Usage;
pub(crate) use counts::{Counts, Side, not_negative};
pub(super) use gauges::Movement;
pub(crate) use gauges::{Gauges, MAX_LAG};
pub(crate) use id::TagId;
pub(crate) use limits::BUDGETS;
pub use limits::{Budget, Limit};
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

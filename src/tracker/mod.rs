//! Who holds what: tags, counters, budgets, the model of the address space and the event queues.
//!
//! The tracker keeps its data in a metadata arena of its own. What the heap calls here never
//! reaches the global allocator.

pub(crate) mod alarm;
pub(crate) mod budget;
pub(crate) mod census;
mod charge;
mod counts;
mod error;
pub(crate) mod events;
mod gauges;
pub(crate) mod observer;
pub(crate) mod shard;
pub(crate) mod space;
pub(crate) mod tags;
mod tally;

pub use budget::{Budget, Limit, Overrun};
pub use charge::Charge;
pub use counts::Usage;
pub(crate) use counts::{Counts, not_negative};
pub use error::{Error, ErrorKind};
#[allow(unused_imports, reason = "the heap's accounts are about to use it")]
pub(crate) use space::slab::Slab;
pub(crate) use space::{Zeroable, zeroable};
pub use tags::Tag;
pub(crate) use tags::TagId;

/// Purges a bounded amount of the tracker's unused metadata, and says whether more is left. Call it
/// under no lock, since it makes system calls.
#[allow(dead_code, reason = "the heap's upkeep is about to call it")]
pub(crate) fn shrink_metadata() -> bool {
    tags::registry::shrink()
}

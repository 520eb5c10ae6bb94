//! What is counted for a tag, and how it adds up.

mod budget;
pub mod census;
mod counts;
mod id;
mod usage;

pub use budget::{Budget, Limit};
pub use counts::{Counts, Side, not_negative, unpack};
pub use id::TagId;
pub use usage::{Figure, Usage};

/// It saturates, since a file can hold any numbers.
pub fn sum(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

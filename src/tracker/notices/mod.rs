//! The one path of events: from where they happen to the probes and to each subscriber's inbox.
//!
//! Emitting allocates nothing, closes no tag and waits for no handler.

mod emit;
pub(super) mod inbox;
mod interest;
mod notice;
#[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
mod probes;

pub(crate) use emit::emit;
pub(super) use emit::{emit_for, emit_retag};
pub(super) use interest::Interest;
pub use interest::Topic;
pub use notice::ResetReason;
pub(crate) use notice::{Notice, RangeEffect};

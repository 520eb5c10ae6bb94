//! Events as subscribers know them: notices with handles in place of nodes.

mod event;
mod filter;
pub(crate) mod queue;

pub(crate) use super::code::listing::{Listing, SourceLine, free_retired};
pub(crate) use super::code::{Arrival, Placement};
pub(crate) use super::notices::{Notice, emit};
pub use super::notices::{ResetReason, Topic};
pub use event::{Event, EventKind};
pub use filter::Filter;

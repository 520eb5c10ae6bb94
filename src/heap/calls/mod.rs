//! The allocator's calls, in three tiers.
//!
//! `fast` handles a small block that is at hand, within the counters' credit. `medium` refills bins,
//! and handles other threads' blocks and reallocation. `general` does everything else: budgets,
//! sampling, large blocks, refusals. Each tier is an optimisation of the next, and falls back on it.

mod fast;
mod general;
mod hardened;
mod medium;
mod placement;
mod portable;
pub(crate) mod sampling;
mod upkeep;

pub use fast::Nmt;
pub use upkeep::trim;
pub(crate) use upkeep::{ON_REFUSAL, decay};

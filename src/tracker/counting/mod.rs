//! Changing a tag's figures: through a thread's shard or directly, and on to the gauges and limits.

pub(super) mod changes;
pub(super) mod crossings;
mod publish;
pub(crate) mod shard;

use crate::os::Lock;
pub(super) use publish::transfer;
pub(crate) use publish::{Batch, apply};

/// The most that one thread's shards, all together, have not published.
pub(crate) const MAX_LAG: u64 = 128 << 10;

/// It is held to replace a budget, to admit a request, to tell of a crossing or to list a change, so
/// that each is one step.
pub(crate) static BUDGETS: Lock<()> = Lock::new(());

//! Events as the allocator knows them.

use crate::os::Extent;
use crate::tracker::code::Code;
use crate::tracker::nodes::{Limit, Node};

/// Why a thread's cache was reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResetReason {
    /// The thread exited.
    ThreadExit,
    /// The thread called [`trim`](crate::trim).
    Trim,
    /// The operating system refused memory.
    // Tracers know the reasons by number, from the probe `cache_reset`.
    OutOfMemory = 3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeEffect {
    Reserved,
    Committed,
    Uncommitted,
    Released,
    Retagged { committed: bool },
}

/// An event as the allocator knows it. Its tag cannot close, nor its name go, while it is emitted.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    Range { effect: RangeEffect, extent: Extent, node: &'static Node },
    Remap { from: Extent, to: Extent, node: &'static Node },
    CodeAdded { extent: Extent, code: Code },
    CodeMoved { from: Extent, to: usize, code: Code },
    CodeRemoved { extent: Extent, code: Code },
    CacheReset { reason: ResetReason, bytes: u64 },
    Budget { node: &'static Node, limit: Limit, limit_bytes: u64, charged_bytes: u64, over: bool },
    Failure { node: &'static Node, size: usize, over_budget: bool },
}

//! Events as the allocator knows them.

use super::placement::{Arrival, HeldListing, Placement};
use crate::os::Extent;
use crate::tracker::cells::text::Text;
use crate::tracker::nodes::{Limit, Node};

/// What a piece of generated code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A compiled function of the program being run.
    Function,
    /// A trampoline, inline cache or other glue.
    Stub,
    /// A part of the runtime.
    Builtin,
    /// Instructions for an interpreter.
    Bytecode,
}

/// An entry of the code map, which holds one reference to its name and one to its listing.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub name: &'static Text,
    pub kind: Kind,
    pub arrival: Arrival,
    pub(in crate::tracker) listing: Option<HeldListing>,
}

impl Code {
    /// # Safety
    /// The entry is in the code map, and the space lock is held.
    #[allow(unsafe_code)]
    pub(in crate::tracker) unsafe fn placement(&self) -> Placement {
        // SAFETY: a listing is retired only after its entry has left the map.
        Placement { arrival: self.arrival, listing: self.listing.map(|it| unsafe { it.share() }) }
    }
}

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

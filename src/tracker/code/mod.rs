//! What is known of a piece of generated code. `space` keeps the map of all pieces.

pub(super) mod listing;

use super::cells::text::Text;
use listing::{HeldListing, Listing};
use std::sync::Arc;
use std::time::Instant;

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

/// One adding or moving of a piece of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    /// Arrivals are numbered from 1, in their order.
    pub number: u64,
    /// The number of the arrival that added this code, which identifies it through its moves.
    pub first: u64,
    pub time: Instant,
}

/// An arrival and its code's listing. Dropping it may free memory, so it is dropped under no lock.
#[derive(Clone)]
pub(crate) struct Placement {
    pub arrival: Arrival,
    pub listing: Option<Arc<Listing>>,
}

impl PartialEq for Placement {
    fn eq(&self, other: &Placement) -> bool {
        self.arrival == other.arrival
    }
}

impl Eq for Placement {}

impl std::fmt::Debug for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.arrival.fmt(f)
    }
}

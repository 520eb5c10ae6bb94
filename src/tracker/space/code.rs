//! The map of generated code.

use super::model::{EVERYWHERE, Space, evict};
use crate::os::{self, Errno, Extent};
use crate::tracker::code::listing::{HeldListing, Listing};
use crate::tracker::code::{Arrival, Code, Kind, Placement};
use crate::tracker::notices::{self, Notice};
use std::sync::Arc;

impl Space {
    /// It takes `listing` only if it succeeds, since nothing can be freed under the lock.
    pub(crate) fn add_code(
        &mut self,
        extent: Extent,
        name: &str,
        kind: Kind,
        listing: &mut Option<Arc<Listing>>,
    ) -> Result<(), Errno> {
        self.stock_code()?;
        let name = self.text(&[name]).ok_or(Errno::NO_MEMORY)?.into_raw();
        evict(&mut self.code, extent);
        let code = Code { name, kind, arrival: self.arrive(), listing: HeldListing::take(listing) };
        self.code.insert(extent, code);
        notices::emit(Notice::CodeAdded { extent, code });
        Ok(())
    }

    /// Moves the entry `from`, which holds `code`.
    pub(crate) fn move_code(&mut self, from: Extent, mut code: Code, to: Extent) {
        self.code.remove(from.start);
        evict(&mut self.code, to);
        code.arrival = Arrival { first: code.arrival.first, ..self.arrive() };
        self.code.insert(to, code);
        notices::emit(Notice::CodeMoved { from, to: to.start, code });
    }

    fn arrive(&mut self) -> Arrival {
        self.arrivals += 1;
        Arrival { number: self.arrivals, first: self.arrivals, time: os::now() }
    }

    pub(crate) fn remove_code(&mut self, extent: Extent) {
        evict(&mut self.code, extent);
    }

    pub(crate) fn code_at(&self, address: usize) -> Option<(Extent, Code)> {
        self.code.at(address)
    }

    /// Whether the code that came to `start` with this arrival is still there.
    pub(crate) fn has_stayed(&self, start: usize, arrival: Arrival) -> bool {
        self.code.at(start).is_some_and(|(_, code)| code.arrival == arrival)
    }

    #[allow(unsafe_code)]
    pub(crate) fn all_code(&self) -> impl Iterator<Item = (Extent, Code, Placement)> {
        // SAFETY: each entry is in the map, which `self` keeps from changing.
        self.code
            .overlapping(EVERYWHERE)
            .map(|(extent, it)| (extent, it, unsafe { it.placement() }))
    }

    pub(crate) fn code_count(&self) -> usize {
        self.code.len()
    }
}

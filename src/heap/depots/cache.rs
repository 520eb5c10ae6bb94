//! A few runs that a depot keeps, so that threads which cycle through spans or buffers share no lock.

use crate::heap::pages::{self, SLICE};
use crate::vm::run::Run;

/// The caches of all depots together hold at most this much, and each at most a quarter of it.
const PROCESS_BYTES: usize = 16 << 20;
/// Longer runs cost so much more to fill that the page heap's lock does not matter.
const MAX_RUN: usize = 1 << 20;
const PLACES: usize = PROCESS_BYTES / 4 / SLICE;

/// The runs are wholly committed. The later ones tend to come last.
pub(super) struct RunCache {
    runs: [Run; PLACES],
    count: usize,
    bytes: usize,
}

impl RunCache {
    pub(super) const fn new() -> RunCache {
        RunCache { runs: [const { Run::EMPTY }; PLACES], count: 0, bytes: 0 }
    }

    fn remove(&mut self, index: usize) -> Run {
        self.count -= 1;
        self.runs.swap(index, self.count);
        let run = std::mem::replace(&mut self.runs[self.count], Run::EMPTY);
        self.bytes -= run.len();
        run
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize, align: usize) -> Option<Run> {
        let suits = |run: &Run| run.len() == len && run.extent().start & (align - 1) == 0;
        Some(self.remove(self.runs[..self.count].iter().rposition(suits)?))
    }

    /// Gives the run back if there is no room, now that so many `depots` are in use.
    #[inline]
    pub(super) fn put(&mut self, run: Run, depots: usize) -> Result<(), Run> {
        let fits =
            run.len() <= MAX_RUN && (self.bytes + run.len()) * depots.max(4) <= PROCESS_BYTES;
        let Some(place) = self.runs.get_mut(self.count).filter(|_| fits) else { return Err(run) };
        (self.count, self.bytes) = (self.count + 1, self.bytes + run.len());
        *place = run;
        Ok(())
    }

    /// Hands the page heap at least `goal` bytes, or all that there are, and returns how many.
    pub(super) fn shed(&mut self, goal: usize) -> usize {
        let before = self.bytes;
        while self.count > 0 && before - self.bytes < goal {
            pages::give_back(self.remove(self.count - 1));
        }
        before - self.bytes
    }
}

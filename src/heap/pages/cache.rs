//! The runs that one heap keeps while its thread cycles through them, so that it takes no lock that
//! other threads need.
//!
//! A length earns room here when the thread needs it again after it gave such a run back. So a first
//! spike leaves nothing behind, and nor do lengths that never repeat.

use super::supply;
use crate::vm::run::{Run, RunStack};

const MAX_BYTES: usize = 64 << 20;
const LENGTHS: usize = 16;
/// A length must be missed this often before it earns anything, since random ones repeat by chance.
const COINCIDENCES: u8 = 2;

/// What a thread has earned the right to keep of something, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    held: usize,
    earned: usize,
    /// What found no room, and has not been missed yet.
    turned_away: usize,
}

impl Allowance {
    pub(crate) const NONE: Allowance = Allowance { held: 0, earned: 0, turned_away: 0 };

    /// Says whether `len` more bytes may be kept, and counts them either way.
    pub(crate) fn admit(&mut self, len: usize) -> bool {
        let fits = self.held + len <= self.earned;
        *(if fits { &mut self.held } else { &mut self.turned_away }) += len;
        fits
    }

    pub(crate) fn note_taken(&mut self, len: usize) {
        self.held -= len;
    }

    /// `len` bytes were needed and not there. What was earned stays at most `most`.
    pub(crate) fn note_missed(&mut self, len: usize, most: usize) {
        let missed = len.min(self.turned_away);
        self.turned_away = (self.turned_away - missed).min(most);
        self.earned = most.min(self.earned + missed);
    }

    pub(crate) fn forfeit(&mut self) {
        (self.earned, self.turned_away) = (0, 0);
    }
}

struct Shelf {
    runs: RunStack,
    /// Whether the runs start on a slice.
    for_spans: bool,
    misses: u8,
    allowance: Allowance,
}

impl Shelf {
    const fn new(len: usize, for_spans: bool) -> Shelf {
        Shelf { runs: RunStack::new(len), for_spans, misses: 0, allowance: Allowance::NONE }
    }

    fn pop(&mut self) -> Option<Run> {
        self.runs.pop().inspect(|run| self.allowance.note_taken(run.len()))
    }
}

pub(crate) struct RunCache {
    shelves: [Shelf; LENGTHS],
    /// Where the search for a shelf to reuse starts.
    hand: usize,
}

impl RunCache {
    pub(crate) const fn new() -> RunCache {
        RunCache { shelves: [const { Shelf::new(0, false) }; LENGTHS], hand: 0 }
    }

    fn position(&self, len: usize, for_spans: bool) -> Option<usize> {
        self.shelves.iter().position(|it| it.runs.run_len() == len && it.for_spans == for_spans)
    }

    pub(crate) fn take(&mut self, len: usize, for_spans: bool) -> Option<Run> {
        let index = self.position(len, for_spans)?;
        self.shelves[index].pop().or_else(|| {
            let earned: usize = self.shelves.iter().map(|it| it.allowance.earned).sum();
            let Shelf { allowance, misses, .. } = &mut self.shelves[index];
            *misses = misses.saturating_add(1);
            if *misses > COINCIDENCES {
                allowance.note_missed(len, MAX_BYTES - (earned - allowance.earned));
            }
            None
        })
    }

    /// Gives the run back if it has earned no room.
    pub(crate) fn put(&mut self, run: Run, for_spans: bool) -> Result<(), Run> {
        // A hardened build must not trust links in memory that was freed.
        if cfg!(feature = "hardened") {
            return Err(run);
        }
        let known = self.position(run.len(), for_spans);
        let Some(index) = known.or_else(|| self.clear_shelf(run.len(), for_spans)) else {
            return Err(run);
        };
        let shelf = &mut self.shelves[index];
        if shelf.allowance.admit(run.len()) { shelf.runs.push(run) } else { Err(run) }
    }

    fn clear_shelf(&mut self, len: usize, for_spans: bool) -> Option<usize> {
        let is_unused = |at: &usize| self.shelves[*at].allowance.earned == 0;
        let index = (1..=LENGTHS).map(|step| (self.hand + step) % LENGTHS).find(is_unused)?;
        (self.shelves[index], self.hand) = (Shelf::new(len, for_spans), index);
        Some(index)
    }

    /// Takes everything out, with what it had earned, unless that is nothing.
    pub(crate) fn take_all(&mut self) -> Option<RunCache> {
        let is_used = self.shelves.iter().any(|shelf| shelf.allowance.earned > 0);
        is_used.then(|| std::mem::replace(self, RunCache::new()))
    }

    /// Hands every run to the page heap, and returns their size.
    pub(crate) fn give_back(mut self) -> usize {
        let runs = self.shelves.iter_mut().flat_map(|shelf| std::iter::from_fn(|| shelf.pop()));
        runs.map(|run| (run.len(), supply::give_back(run)).0).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_earned_only_by_missing_what_was_turned_away() {
        let mut allowance = Allowance::NONE;
        allowance.note_missed(100, 250);
        assert!((0..5).all(|_| !allowance.admit(100)), "a first spike is not kept");
        (0..5).for_each(|_| allowance.note_missed(100, 250));
        assert_eq!((0..5).filter(|_| allowance.admit(100)).count(), 2);
        allowance.note_taken(100);
        allowance.forfeit();
        assert!(!allowance.admit(100));
    }
}

//! One mapping, cut into slices.
//!
//! Invariants: `touched ⊆ committed`, a slice in use is touched, and with huge pages `committed` is
//! made of whole granules, because the kernel fills a whole one at the first touch.

#![allow(unsafe_code)]

use super::bitmap::{BITS, Bitmap};
use super::{Run, SLICE};
use crate::os::{self, Errno, Extent, HUGE_PAGE};
use crate::tracker::space::Change;
use crate::vm::mapping;
use std::ops::Range;

pub(super) const MAX_LEN: usize = BITS * SLICE;
/// The slices in a huge page.
const GRANULE: usize = HUGE_PAGE / SLICE;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PageSize {
    Small,
    Huge,
    /// Small for now, so that single slices could be purged.
    Demoted,
}

pub(super) struct Arena {
    pub extent: Extent,
    page_size: PageSize,
    free: Bitmap,
    committed: Bitmap,
    /// Slices that may hold something other than zeroes.
    touched: Bitmap,
    pub next_spare: Option<&'static mut Arena>,
}

/// Which free slices a search looks at.
#[derive(Clone, Copy)]
pub(super) enum Among {
    /// Those that are committed, and so cost no page fault.
    Idle,
    All,
}

impl Arena {
    pub(super) fn new(extent: Extent, huge_pages: bool) -> Arena {
        let mut free = Bitmap::EMPTY;
        free.set(0..extent.len() / SLICE, true);
        let page_size = if huge_pages { PageSize::Huge } else { PageSize::Small };
        let (committed, touched) = (Bitmap::EMPTY, Bitmap::EMPTY);
        Arena { extent, page_size, free, committed, touched, next_spare: None }
    }

    fn all(&self) -> Range<usize> {
        0..self.extent.len() / SLICE
    }

    pub(super) fn slices(&self, extent: Extent) -> Range<usize> {
        (extent.start - self.extent.start) / SLICE..(extent.end - self.extent.start) / SLICE
    }

    fn addresses(&self, slices: Range<usize>) -> Extent {
        Extent::at(self.extent.start + slices.start * SLICE, slices.len() * SLICE)
    }

    fn idle(&self) -> Bitmap {
        self.free.and(&self.committed)
    }

    pub(super) fn idle_bytes(&self) -> usize {
        self.idle().count(self.all()) * SLICE
    }

    pub(super) fn is_free(&self, slices: Range<usize>) -> bool {
        slices.end <= BITS && self.free.count(slices.clone()) == slices.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.is_free(self.all())
    }

    /// The lowest fitting run, or else the length of the longest.
    pub(super) fn find(&self, len: usize, among: Among) -> Result<Range<usize>, usize> {
        let start = match among {
            Among::Idle => self.idle().first_fit(len),
            Among::All => self.free.first_fit(len),
        }?;
        Ok(start..start + len)
    }

    /// Takes free slices into use. Also returns how many bytes that committed.
    pub(super) fn take(&mut self, slices: Range<usize>) -> Result<(Run, usize), Errno> {
        let mut fresh = 0;
        if self.committed.next(slices.start, false) < slices.end {
            let unit = if self.page_size == PageSize::Huge { HUGE_PAGE } else { SLICE };
            let extent = self.addresses(slices.clone()).widened(unit).within(self.extent);
            mapping::note(extent, Change::Commit)?;
            fresh = extent.len() - self.committed.count(self.slices(extent)) * SLICE;
            self.committed.set(self.slices(extent), true);
        }
        let stale = self.touched.runs(slices.clone()).reduce(|first, last| first.start..last.end);
        let stale = stale.map_or(Extent::EMPTY, |stale| self.addresses(stale));
        self.free.set(slices.clone(), false);
        self.touched.set(slices.clone(), true);
        Ok((Run { extent: self.addresses(slices), stale }, fresh))
    }

    pub(super) fn give_back(&mut self, slices: Range<usize>) {
        if cfg!(debug_assertions) && self.free.count(slices.clone()) != 0 {
            os::die(format_args!("internal error: free slices were freed again"));
        }
        self.free.set(slices, true);
    }

    /// Uncommits about `goal` idle bytes, highest first, and returns how many.
    ///
    /// With `finely`, it gives up huge pages if that frees more.
    pub(super) fn purge(&mut self, goal: usize, finely: bool) -> usize {
        let mut purged = self.purge_units(goal);
        if finely
            && purged < goal
            && self.page_size == PageSize::Huge
            && self.idle() != Bitmap::EMPTY
            && os::use_huge_pages(self.extent, false).is_ok()
        {
            self.page_size = PageSize::Demoted;
            purged += self.purge_units(goal - purged);
        }
        let whole = |first| self.committed.count(first..first + GRANULE).is_multiple_of(GRANULE);
        if self.page_size == PageSize::Demoted
            && self.all().step_by(GRANULE).all(whole)
            && os::use_huge_pages(self.extent, true).is_ok()
        {
            self.page_size = PageSize::Huge;
        }
        purged
    }

    fn purge_units(&mut self, goal: usize) -> usize {
        let unit = if self.page_size == PageSize::Huge { GRANULE } else { 1 };
        let idle = self.idle();
        let units = || {
            let inner = |run: Range<usize>| run.start.next_multiple_of(unit)..run.end / unit * unit;
            idle.runs(0..BITS).map(inner).filter(|run| !run.is_empty())
        };
        let available: usize = units().map(|run| run.len()).sum();
        let mut spared = available.saturating_sub(goal.div_ceil(SLICE)) / unit * unit;
        let mut purged = 0;
        for run in units() {
            let skip = spared.min(run.len());
            spared -= skip;
            let run = run.start + skip..run.end;
            if run.is_empty() {
                continue;
            }
            // SAFETY: the slices are free, so no block is in them.
            if unsafe { mapping::discard(self.addresses(run.clone())) }.is_err() {
                // Locked memory stays committed, and keeps its contents.
                break;
            }
            purged += run.len() * SLICE;
            self.committed.set(run.clone(), false);
            self.touched.set(run, false);
        }
        purged
    }
}

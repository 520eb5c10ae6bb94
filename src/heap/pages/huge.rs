//! Mappings of their own for huge blocks, and the few that are kept for a program that cycles them.

#![allow(unsafe_code)]

use super::{PAGES, Pages, Run, SLICE, page_map};
use crate::os::{Errno, Extent, HUGE_PAGE};
use crate::tracker::TagId;
use crate::tracker::space::Origin;
use crate::vm::mapping::{self, Fresh, Purpose};

/// Freed mappings, committed and under `nmt/heap`. An empty extent is an unused place.
pub(super) struct Kept([Extent; 8]);

impl Kept {
    pub(super) const fn new() -> Kept {
        Kept([Extent::EMPTY; 8])
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|kept| kept.len()).sum()
    }

    /// Hands the first `len` bytes of the smallest suitable mapping to `tag`.
    fn take(&mut self, len: usize, tag: TagId, suits: impl Fn(usize) -> bool) -> Option<Extent> {
        let fitting = self.0.iter_mut().filter(|kept| kept.len() >= len && suits(kept.start));
        let kept = fitting.min_by_key(|kept| kept.len())?;
        let taken = Extent::at(kept.start, len);
        mapping::hand_over(taken, tag).ok()?;
        kept.start = taken.end;
        Some(taken)
    }

    fn keep(&mut self, extent: Extent) -> bool {
        let follows = self.0.iter().position(|kept| kept.start == extent.end && !kept.is_empty());
        let Some(place) = follows.or_else(|| self.0.iter().position(|kept| kept.is_empty())) else {
            return false;
        };
        let handed = mapping::hand_over(extent, TagId::HEAP).is_ok();
        if handed {
            self.0[place] = Extent::at(extent.start, extent.len() + self.0[place].len());
        }
        handed
    }

    /// Unmaps about `goal` bytes, and returns how many.
    pub(super) fn shed(&mut self, goal: usize) -> usize {
        let mut shed = 0;
        for kept in self.0.iter_mut().filter(|kept| !kept.is_empty()) {
            let len = kept.len().min(goal.saturating_sub(shed)).next_multiple_of(SLICE);
            let tail = Extent { start: kept.end - len, end: kept.end };
            if len == kept.len() || (len > 0 && mapping::hand_over(tail, TagId::HEAP).is_ok()) {
                // SAFETY: no block is in it, and it was handed over as a mapping of its own.
                unsafe { mapping::release(tail) };
                (kept.end, shed) = (tail.start, shed + len);
            }
        }
        shed
    }
}

fn length_for(size: usize) -> Result<usize, Errno> {
    size.checked_next_multiple_of(SLICE).ok_or(Errno::NO_MEMORY)
}

fn map(len: usize, align: usize) -> Result<Fresh, Errno> {
    let huge_pages = len >= HUGE_PAGE && super::huge_pages_fit();
    let align = align.max(if huge_pages { HUGE_PAGE } else { SLICE });
    let fresh = Fresh::map(len, align, Purpose::Block { huge_pages })?;
    page_map::cover(&mut PAGES.lock(), Extent::at(fresh.extent().start, SLICE))?;
    Ok(fresh)
}

fn note_use(pages: &mut Pages, fresh: usize) {
    let idle = pages.idle + pages.kept.bytes();
    pages.retention.note_use(fresh, idle);
}

/// A mapping of at least `size` bytes under `tag`. With `zeroed` it is a new one.
pub(crate) fn take(size: usize, align: usize, tag: TagId, zeroed: bool) -> Result<Run, Errno> {
    let len = length_for(size)?;
    if !zeroed {
        let mut pages = PAGES.lock();
        let usable = |start| start % align == 0 && page_map::is_covered(start);
        if let Some(extent) = pages.kept.take(len, tag, usable) {
            note_use(&mut pages, 0);
            return Ok(Run { extent, stale: extent });
        }
    }
    let extent = map(len, align)?.record(tag, Origin::Private, true)?;
    let mut pages = PAGES.lock();
    // What is kept was of no use, and must not add to the peak.
    let shed = pages.kept.shed(len);
    note_use(&mut pages, if zeroed { 0 } else { len.saturating_sub(shed) });
    Ok(Run { extent, stale: Extent::EMPTY })
}

/// # Safety
/// `extent` came from [`take`] or [`resize`], and nothing uses it again.
pub(crate) unsafe fn give_back(extent: Extent) {
    {
        let mut pages = PAGES.lock();
        let idle = pages.idle + pages.kept.bytes() + extent.len();
        if idle <= pages.retention.allowance(pages.in_use) && pages.kept.keep(extent) {
            return;
        }
        pages.retention.note_purge(extent.len());
    }
    // SAFETY: by the caller's promise.
    unsafe { mapping::release(extent) }
}

/// Makes the mapping hold `size` bytes without copying, and returns where it is then.
///
/// # Safety
/// `extent` came from [`take`] or [`resize`], and after a success only the result is used.
pub(crate) unsafe fn resize(
    extent: Extent,
    size: usize,
    align: usize,
    tag: TagId,
) -> Option<Extent> {
    let len = length_for(size).ok()?;
    let in_place = Extent::checked(extent.start, len)?;
    let growth = len.saturating_sub(extent.len());
    if len == extent.len() {
        return Some(extent);
    }
    if growth > 0 {
        let mut pages = PAGES.lock();
        if pages.kept.take(growth, tag, |start| start == extent.end).is_some() {
            note_use(&mut pages, 0);
            return Some(in_place);
        }
    }
    // SAFETY: by the caller's promise.
    let resized = match unsafe { mapping::resize(extent, len) } {
        Ok(()) => in_place,
        // After any other error, such as for several mappings or locked ones, a move would fail too.
        Err(Errno::NO_MEMORY) if growth > 0 => {
            let target = map(len, align).ok()?;
            let moved = target.extent();
            // SAFETY: by the caller's promise.
            unsafe { mapping::relocate(extent, target) }.ok()?;
            moved
        }
        Err(_) => return None,
    };
    let mut pages = PAGES.lock();
    let shed = pages.kept.shed(growth);
    note_use(&mut pages, growth.saturating_sub(shed));
    Some(resized)
}

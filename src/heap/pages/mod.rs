//! The page heap: runs of slices out of arenas, under one lock.
//!
//! A run is the first fit in arena order, among idle slices if possible, else in the arenas that
//! suit its [`Fill`]. Free neighbours are one run by construction, so splitting and coalescing are
//! bit operations.

#![allow(unsafe_code)]

mod arena;
mod bitmap;
pub(super) mod huge;
pub(super) mod page_map;
mod retention;

use crate::os::{self, Errno, Extent, HUGE_PAGE, Lock, Solo};
use crate::tracker::TagId;
use crate::tracker::space::{self, Origin};
use crate::vm::mapping::{self, Fresh, Purpose};
use arena::{Among, Arena};
use retention::{EPOCH, Retention};
use std::ops::Range;

/// The unit in which arenas are handed out. No supported page size is larger.
pub(super) const SLICE: usize = 64 << 10;
/// The longest run. Larger blocks get a mapping of their own.
pub(super) const MAX_RUN: usize = arena::MAX_LEN / 2;
/// The first arena has small pages, so that a small program does not pay for a huge one.
const FIRST_ARENA: usize = 4 << 20;
/// Further arenas with small pages are for [`Fill::Sparse`] runs.
const SPARSE_ARENA: usize = 16 << 20;
const MAX_ARENAS: usize = if cfg!(loom) { 4 } else { 1 << 16 };

/// Slices that were taken into use.
pub(crate) struct Run {
    pub extent: Extent,
    /// Outside this part it holds zeroes.
    pub stale: Extent,
}

/// How much of a run is expected to be touched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fill {
    /// All of it, so huge pages save faults.
    Dense,
    /// Perhaps little, so small pages save memory.
    Sparse,
}

struct Entry {
    start: usize,
    /// By [`Fill`]: whether its fresh pages are for such runs.
    suits: [bool; 2],
    /// By [`Among`]: no run is longer than this many slices.
    longest: [u16; 2],
    arena: Option<&'static mut Arena>,
}

pub(super) struct Pages {
    /// By falling address, which is the order in which Linux hands them out.
    entries: [Entry; MAX_ARENAS],
    count: usize,
    spare: Option<&'static mut Arena>,
    /// Bytes of the arenas that are committed and free.
    idle: usize,
    in_use: usize,
    kept: huge::Kept,
    retention: Retention,
}

pub(super) static PAGES: Lock<Pages> = Lock::new(Pages {
    entries: [const { Entry { start: 0, suits: [false; 2], longest: [0; 2], arena: None } };
        MAX_ARENAS],
    count: 0,
    spare: None,
    idle: 0,
    in_use: 0,
    kept: huge::Kept::new(),
    retention: Retention::new(),
});

/// The number of the epoch that is running. Written under the page lock.
static EPOCH_NOW: Solo<u64> = Solo::<u64>::new(0);

/// With larger base pages a huge page is 32 MiB or more, which is too coarse.
fn huge_pages_fit() -> bool {
    os::page_size() == 4096
}

fn epoch() -> u64 {
    os::coarse_time().as_millis() as u64 / EPOCH.as_millis() as u64
}

/// Whether [`decay`] has work to do. It costs a look at the clock.
pub(super) fn is_decay_due() -> bool {
    epoch() > EPOCH_NOW.get()
}

/// Gives back what has been idle for too long, and says whether this call began a new epoch.
pub(super) fn decay() -> bool {
    let epoch = epoch();
    let mut pages = PAGES.lock();
    if epoch <= EPOCH_NOW.get() {
        return false;
    }
    let epochs = u32::try_from(epoch - EPOCH_NOW.get()).unwrap_or(u32::MAX);
    EPOCH_NOW.set(epoch);
    let idle = pages.idle + pages.kept.bytes();
    let expired = pages.retention.expire(idle, epochs);
    let purged = pages.purge(expired, false);
    // Huge pages are not given up for a few stray slices.
    if expired.saturating_sub(purged) > 2 * HUGE_PAGE {
        pages.purge(expired - purged, true);
    }
    true
}

impl Pages {
    /// Takes a run of `len` bytes: whole slices, and at most [`MAX_RUN`].
    pub(super) fn take(&mut self, len: usize, fill: Fill) -> Result<Run, Errno> {
        let slices = len / SLICE;
        // The rest of the latest huge page is idle too, and is left for dense runs.
        let choosy = Some(fill).filter(|_| fill == Fill::Sparse && self.idle <= HUGE_PAGE);
        let idle = if self.idle >= len { self.find(slices, Among::Idle, choosy) } else { None };
        let (index, slices) = match idle.or_else(|| self.find(slices, Among::All, Some(fill))) {
            Some(found) => found,
            None => self.grow(len, fill)?,
        };
        self.take_slices(index, slices)
    }

    /// Lengthens a run to `len` bytes, if the slices after it are free.
    pub(super) fn extend(&mut self, run: Extent, len: usize) -> bool {
        let index = self.index_of(run.start);
        let Some(arena) = &self.entries[index].arena else { return false };
        let slices = arena.slices(Extent { start: run.end, end: run.start + len });
        arena.is_free(slices.clone()) && self.take_slices(index, slices).is_ok()
    }

    /// Frees a run, or a part of one.
    ///
    /// # Safety
    /// The slices came from `take` or `extend`, and nothing uses them again.
    pub(super) unsafe fn give_back(&mut self, run: Extent) {
        let index = self.index_of(run.start);
        let entry = &mut self.entries[index];
        let Some(arena) = &mut entry.arena else { return };
        arena.give_back(arena.slices(run));
        entry.longest = [u16::MAX; 2];
        (self.idle, self.in_use) = (self.idle + run.len(), self.in_use - run.len());
        let excess = self.retention.excess(self.idle + self.kept.bytes(), self.in_use);
        if excess > 0 {
            let purged = self.purge(excess, false);
            self.retention.note_purge(purged);
            self.retention.note_stuck(if purged < excess { self.idle } else { 0 });
        } else if self.idle > self.retention.allowance(self.in_use)
            && let Some(arena) = &mut self.entries[index].arena
        {
            // The rest is stuck in huge pages that are partly in use. This may have freed one whole.
            let purged = arena.purge(arena::MAX_LEN, false);
            self.idle -= purged;
            self.retention.note_purge(purged);
        }
    }

    /// Gives back every free page, and the arenas that are empty.
    pub(super) fn trim(&mut self) {
        for index in (0..self.count).rev() {
            if let Some(arena) = self.entries[index].arena.take_if(|arena| arena.is_empty()) {
                self.idle -= arena.idle_bytes();
                // SAFETY: no block is in it, and it is out of the list.
                unsafe { mapping::release(arena.extent) };
                arena.next_spare = self.spare.take();
                self.spare = Some(arena);
                self.entries[index..self.count].rotate_left(1);
                self.count -= 1;
            }
        }
        self.purge(usize::MAX / 2, true);
        self.retention = Retention::new();
    }

    /// The arenas, by rising address.
    pub(super) fn arenas(&self) -> impl Iterator<Item = Extent> {
        self.entries[..self.count].iter().rev().filter_map(|it| Some(it.arena.as_ref()?.extent))
    }

    /// The most address space that `trim` could give back.
    pub(super) fn reserved(&self) -> usize {
        self.arenas().map(Extent::len).sum::<usize>() + self.kept.bytes()
    }

    fn index_of(&self, address: usize) -> usize {
        self.entries[..self.count].partition_point(|entry| entry.start > address)
    }

    /// With `fill`, it passes over the arenas that are meant for the other kind.
    fn find(
        &mut self,
        len: usize,
        among: Among,
        fill: Option<Fill>,
    ) -> Option<(usize, Range<usize>)> {
        for (index, entry) in self.entries[..self.count].iter_mut().enumerate() {
            let suits = fill.is_none_or(|fill| entry.suits[fill as usize]);
            if suits && usize::from(entry.longest[among as usize]) >= len {
                match entry.arena.as_ref()?.find(len, among) {
                    Ok(slices) => return Some((index, slices)),
                    Err(longest) => entry.longest[among as usize] = longest as u16,
                }
            }
        }
        None
    }

    fn take_slices(&mut self, index: usize, slices: Range<usize>) -> Result<Run, Errno> {
        let entry = &mut self.entries[index];
        let (run, fresh) = entry.arena.as_mut().ok_or(Errno::NO_MEMORY)?.take(slices)?;
        let mut shed = 0;
        if fresh > 0 {
            entry.longest[Among::Idle as usize] = u16::MAX;
            // Kept mappings were of no use here, and must not add to the peak.
            shed = self.kept.shed(fresh);
        }
        self.idle = self.idle + fresh - run.extent.len();
        self.in_use += run.extent.len();
        self.retention.note_use(fresh.saturating_sub(shed), self.idle + self.kept.bytes());
        Ok(run)
    }

    /// Finds room for `len` bytes in a new arena. If the address space is short, room that was meant
    /// for other runs comes first.
    fn grow(&mut self, len: usize, fill: Fill) -> Result<(usize, Range<usize>), Errno> {
        let slices = len / SLICE;
        let small = |len| Fresh::map(len, SLICE, Purpose::Arena { huge_pages: false });
        let first = self.count == 0 && len <= FIRST_ARENA / 2;
        let fresh = if first {
            small(FIRST_ARENA)
        } else if fill == Fill::Sparse {
            small(SPARSE_ARENA.max(len))
        } else {
            Fresh::map(arena::MAX_LEN, HUGE_PAGE, Purpose::Arena { huge_pages: huge_pages_fit() })
        };
        let suits = [Fill::Dense, Fill::Sparse].map(|it| first || it == fill);
        if let Ok(index) = fresh.and_then(|fresh| self.add_arena(fresh, suits)) {
            return Ok((index, 0..slices));
        }
        if let Some(found) = self.find(slices, Among::All, None) {
            return Ok(found);
        }
        let fresh = small(len.max(FIRST_ARENA)).or_else(|_| small(len))?;
        Ok((self.add_arena(fresh, [true; 2])?, 0..slices))
    }

    /// Makes an arena of `fresh`, and returns its index.
    fn add_arena(&mut self, fresh: Fresh, suits: [bool; 2]) -> Result<usize, Errno> {
        if self.count == MAX_ARENAS {
            return Err(Errno::NO_MEMORY);
        }
        page_map::cover(self, fresh.extent())?;
        if self.spare.is_none() {
            self.spare = space::keep(Arena::new(Extent::EMPTY, false));
        }
        let huge_pages = fresh.has_huge_pages();
        let spare = self.spare.as_mut().ok_or(Errno::NO_MEMORY)?;
        let extent = fresh.record(TagId::HEAP, Origin::Arena, false)?;
        let next_spare = std::mem::replace(*spare, Arena::new(extent, huge_pages)).next_spare;
        let arena = std::mem::replace(&mut self.spare, next_spare);
        let index = self.index_of(extent.start);
        self.entries[self.count] =
            Entry { start: extent.start, suits, longest: [u16::MAX; 2], arena };
        self.count += 1;
        self.entries[index..self.count].rotate_right(1);
        Ok(index)
    }

    /// Uncommits about `goal` idle bytes, those that a search would find last, and returns how many.
    fn purge(&mut self, goal: usize, finely: bool) -> usize {
        let mut purged = self.kept.shed(goal);
        for entry in self.entries[..self.count].iter_mut().rev() {
            if purged >= goal {
                break;
            }
            if let (1.., Some(arena)) = (entry.longest[Among::Idle as usize], &mut entry.arena) {
                let bytes = arena.purge(goal - purged, finely);
                (self.idle, purged) = (self.idle - bytes, purged + bytes);
                if arena.idle_bytes() == 0 {
                    entry.longest[Among::Idle as usize] = 0;
                }
            }
        }
        purged
    }
}

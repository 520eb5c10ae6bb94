//! The one door to address space: each function makes a system call and records it.
//!
//! A release is recorded before the addresses go back to the kernel, or under the same hold of the
//! space lock. Otherwise it could erase the record of whoever is given them next.

#![allow(unsafe_code)]

use crate::os::{self, Errno, Extent, HUGE_PAGE, Protection};
use crate::tracker::TagId;
use crate::tracker::space::{Change, Origin, SPACE};

/// A mapping that is not touched or recorded yet. Dropping it unmaps it, and no figure has moved.
pub(crate) struct Fresh {
    extent: Extent,
    huge_pages: bool,
}

/// What a new mapping is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Readable and writable; committed later, by bookkeeping alone.
    Arena { huge_pages: bool },
    /// Readable and writable, and about to be used.
    Block { huge_pages: bool },
    /// Faults until it is committed.
    Region,
}

impl Fresh {
    pub(crate) fn map(len: usize, align: usize, purpose: Purpose) -> Result<Fresh, Errno> {
        let (protection, backed, wanted) = match purpose {
            Purpose::Arena { huge_pages } => (Protection::ReadWrite, false, huge_pages),
            Purpose::Block { huge_pages } => (Protection::ReadWrite, true, huge_pages),
            Purpose::Region => (Protection::None, false, false),
        };
        let mut fresh =
            Fresh { extent: os::map(len, align, protection, backed)?, huge_pages: false };
        fresh.huge_pages = wanted && os::use_huge_pages(fresh.extent, true).is_ok();
        if !fresh.huge_pages {
            // On a system set to `always`, the kernel would fill the holes between commits.
            os::use_huge_pages(fresh.extent, false)?;
        }
        Ok(fresh)
    }

    pub(crate) fn extent(&self) -> Extent {
        self.extent
    }

    pub(crate) fn has_huge_pages(&self) -> bool {
        self.huge_pages
    }

    /// Records the mapping, over any stale record. The caller then owns it.
    pub(crate) fn record(
        self,
        tag: TagId,
        origin: Origin,
        committed: bool,
    ) -> Result<Extent, Errno> {
        let mut space = SPACE.lock();
        let change = Change::Reserve(space.new_mapping(tag, origin, committed));
        space.prepare(self.extent, change)?;
        space.record(self.extent, change);
        Ok(self.keep())
    }

    fn keep(self) -> Extent {
        std::mem::ManuallyDrop::new(self).extent
    }
}

impl Drop for Fresh {
    fn drop(&mut self) {
        // SAFETY: nothing has used it. If this fails, untouched addresses stay mapped.
        let _ = unsafe { os::unmap(self.extent) };
    }
}

/// Records a change to one of the allocator's own mappings that needs no system call.
pub(crate) fn note(extent: Extent, change: Change) -> Result<(), Errno> {
    let mut space = SPACE.lock();
    space.prepare(extent, change)?;
    space.record(extent, change);
    Ok(())
}

/// Makes committed pages of the allocator's a mapping of their own, under `tag`.
pub(crate) fn hand_over(extent: Extent, tag: TagId) -> Result<(), Errno> {
    let state = SPACE.lock().new_mapping(tag, Origin::Private, true);
    note(extent, Change::Become(state))
}

pub(crate) fn is_committed(address: usize) -> bool {
    SPACE.lock().piece_at(address).is_some_and(|(_, state)| state.committed)
}

/// Frees pages, which stay accessible and read as zeroes.
///
/// # Safety
/// The caller owns `extent`, and nothing relies on its contents.
pub(crate) unsafe fn discard(extent: Extent) -> Result<(), Errno> {
    split_cut_huge_pages(extent);
    let mut space = SPACE.lock();
    space.prepare(extent, Change::Uncommit)?;
    // SAFETY: by the caller's promise.
    unsafe { os::discard(extent) }?;
    space.record(extent, Change::Uncommit);
    Ok(())
}

/// A part of a huge page that is discarded leaves the RSS, but the kernel keeps it, and charges the
/// cgroup for it, until memory runs short. Small pages are freed at once.
fn split_cut_huge_pages(extent: Extent) {
    if !extent.start.is_multiple_of(HUGE_PAGE) {
        os::split_huge_page(extent.start);
    }
    let last = extent.end / HUGE_PAGE * HUGE_PAGE;
    if (extent.start..extent.end).contains(&last) {
        os::split_huge_page(last);
    }
}

/// # Safety
/// `extent` is a whole mapping that the caller owns, and nothing uses it again.
pub(crate) unsafe fn release(extent: Extent) {
    SPACE.lock().record(extent, Change::Release);
    // SAFETY: by the caller's promise.
    if unsafe { os::unmap(extent) }.is_ok() {
        return;
    }
    // At `vm.max_map_count` the kernel cannot cut it out of a merged mapping. It stays, as waste.
    // SAFETY: it is still the caller's.
    let committed = unsafe { os::discard(extent) }.is_err();
    let _ = Fresh { extent, huge_pages: false }.record(TagId::HEAP, Origin::Private, committed);
}

/// Changes the length of a committed mapping where it is.
///
/// # Safety
/// `extent` is a whole mapping that the caller owns, and nothing uses a part that is cut off.
pub(crate) unsafe fn resize(extent: Extent, len: usize) -> Result<(), Errno> {
    let resized = Extent::checked(extent.start, len).ok_or(Errno::NO_MEMORY)?;
    let mut space = SPACE.lock();
    space.prepare(resized, Change::Release)?;
    // SAFETY: by the caller's promise.
    unsafe { os::resize(extent, len) }?;
    space.record_remap(extent, resized);
    Ok(())
}

/// Moves the pages of a committed mapping to `to`, without copying them.
///
/// # Safety
/// `from` is a whole mapping that the caller owns, and after a success nothing uses it.
pub(crate) unsafe fn relocate(from: Extent, to: Fresh) -> Result<(), Errno> {
    let mut space = SPACE.lock();
    space.prepare(to.extent, Change::Release)?;
    let to = to.keep();
    // SAFETY: the caller owns `from`, and `to` was fresh.
    unsafe { os::relocate(from, to) }?;
    space.record_remap(from, to);
    Ok(())
}

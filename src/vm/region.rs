//! Address space that the program commits piece by piece.

#![allow(unsafe_code)]

use super::mapping::{self, Fresh, Purpose};
use crate::os::{self, Errno, Extent, Protection};
use crate::tracker::budget::{self, Claim};
use crate::tracker::space::{Change, Origin, SPACE, Space};
use crate::tracker::{TagId, observer};
use crate::{Error, ErrorKind, Tag};
use std::fmt::Display;
use std::ops::Range;

/// A reservation of address space under a tag, for arenas, buffer pools and generated code.
///
/// Ranges are offsets into the region, at multiples of [`page_size`](super::page_size). A call that
/// fails changes no figure. The region is released on drop, and does not keep a transient tag open.
#[derive(Debug)]
pub struct Region {
    extent: Extent,
}

impl Region {
    /// Reserves `len` bytes, rounded up to pages. Touching them faults until they are committed.
    ///
    /// # Errors
    /// If `len` is zero, the tag is in the `nmt` subtree, or the system refuses.
    pub fn reserve(len: usize, tag: &Tag) -> Result<Region, Error> {
        Region::reserve_aligned(len, 1, tag)
    }

    /// Like [`Region::reserve`], at a multiple of `align`.
    ///
    /// # Errors
    /// Also if `align` is not a power of two.
    pub fn reserve_aligned(len: usize, align: usize, tag: &Tag) -> Result<Region, Error> {
        if !os::NATIVE {
            return Err(Error::new(ErrorKind::Unsupported, "regions need nmt's Linux back end"));
        }
        let id = tag.users_node()?.id();
        if !align.is_power_of_two() {
            return Err(Error::formatted(
                ErrorKind::InvalidInput,
                format_args!("cannot align a region to {align}: it is not a power of two"),
            ));
        }
        let Some(rounded @ 1..) = len.checked_next_multiple_of(os::page_size()) else {
            return Err(Error::formatted(
                ErrorKind::InvalidRange,
                format_args!("cannot reserve a region of {len} bytes"),
            ));
        };
        let extent = Fresh::map(rounded, align, Purpose::Region)
            .and_then(|fresh| fresh.record(id, Origin::Region, false))
            .map_err(|refusal| Error::refused("cannot reserve a region", refusal))?;
        observer::notify(|it| (it.reserved)(extent.start, extent.len()));
        Ok(Region { extent })
    }

    /// Makes the uncommitted pages of `range` readable and writable. They read as zeroes.
    ///
    /// # Errors
    /// If the range is invalid, it would pass a hard limit, or the system refuses.
    pub fn commit(&self, range: Range<usize>) -> Result<(), Error> {
        let extent = self.locate(range)?;
        let _room = Admission::to_commit(extent)?;
        let result = commit(&mut SPACE.lock(), extent);
        result.map_err(|refusal| Error::refused("cannot commit", refusal))
    }

    /// Frees the pages of `range`. Touching them then faults.
    ///
    /// Each hole costs up to two of the kernel's `vm.max_map_count` mappings; see
    /// [`Region::discard`].
    ///
    /// # Errors
    /// If the range is invalid, or the system refuses.
    pub fn uncommit(&mut self, range: Range<usize>) -> Result<(), Error> {
        self.change(range, "cannot uncommit", Change::Uncommit, |extent| {
            // SAFETY: the pages are this region's, which is borrowed exclusively.
            unsafe { os::revoke(extent) }?;
            // The pages are gone whatever this says, and `commit` repeats it.
            let _ = os::use_huge_pages(extent, false);
            Ok(())
        })
    }

    /// Uncommits `range` without splitting the kernel's mapping, so touching it does not fault.
    ///
    /// # Safety
    /// No reference into `range` exists, and nothing touches it until it is committed again.
    ///
    /// # Errors
    /// If the range is invalid, or the system refuses, as it does for locked memory. A part of the
    /// range may then have been zeroed all the same.
    pub unsafe fn discard(&self, range: Range<usize>) -> Result<(), Error> {
        // SAFETY: the pages are this region's, and the caller gives up their contents.
        self.change(range, "cannot discard", Change::Uncommit, |extent| unsafe {
            os::discard(extent)
        })
    }

    /// Moves `range` to `tag`. No budget refuses it.
    ///
    /// # Errors
    /// If the range is invalid, or the tag is in the `nmt` subtree.
    pub fn retag(&self, range: Range<usize>, tag: &Tag) -> Result<(), Error> {
        self.change(range, "cannot retag", Change::Retag(tag.users_node()?.id()), |_| Ok(()))
    }

    /// Sets what may be done with `range`, until it is uncommitted.
    ///
    /// # Errors
    /// If the range is invalid or not wholly committed, or the system refuses. After a refusal, a
    /// part of the range may have the new protection.
    pub fn protect(&self, range: Range<usize>, protection: Protection) -> Result<(), Error> {
        let extent = self.locate(range.clone())?;
        let outcome = {
            let space = SPACE.lock();
            let committed = space.pieces(extent).all(|(_, state)| state.committed);
            // SAFETY: the pages are this region's, which lends only raw pointers to them.
            committed.then(|| unsafe { os::protect(extent, protection) })
        };
        outcome
            .ok_or_else(|| invalid(&range, "it is not wholly committed"))?
            .map_err(|refusal| Error::refused("cannot change the protection", refusal))
    }

    /// Keeps the first `at` bytes, and returns the rest as a region of its own.
    ///
    /// # Errors
    /// If `at` is not a multiple of the page size strictly inside the region.
    pub fn split_off(&mut self, at: usize) -> Result<Region, Error> {
        let tail = self.locate(at..self.len())?;
        if at == 0 || tail.is_empty() {
            return Err(invalid(&(at..self.len()), "a split must leave pages on both sides"));
        }
        let serial = SPACE.lock().new_mapping(TagId::NONE, Origin::Region, false).mapping;
        self.change(at..self.len(), "cannot split", Change::Separate(serial), |_| Ok(()))?;
        self.extent.end = tail.start;
        Ok(Region { extent: tail })
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.extent.as_ptr()
    }

    /// The length in bytes: a multiple of the page size, and never zero.
    #[allow(clippy::len_without_is_empty, reason = "a region is never empty")]
    pub fn len(&self) -> usize {
        self.extent.len()
    }

    fn locate(&self, range: Range<usize>) -> Result<Extent, Error> {
        let page = os::page_size();
        if range.start > range.end {
            Err(invalid(&range, "it ends before it starts"))
        } else if range.end > self.len() {
            Err(invalid(&range, format_args!("the region is {} bytes long", self.len())))
        } else if (range.start | range.end) & (page - 1) != 0 {
            Err(invalid(
                &range,
                format_args!("its ends must be multiples of the page size, {page}"),
            ))
        } else {
            Ok(Extent::at(self.extent.start + range.start, range.len()))
        }
    }

    /// Makes a system call and records its effect, as one step for other threads.
    fn change(
        &self,
        range: Range<usize>,
        failure: &'static str,
        change: Change,
        call: impl FnOnce(Extent) -> Result<(), Errno>,
    ) -> Result<(), Error> {
        let extent = self.locate(range)?;
        if extent.is_empty() {
            return Ok(());
        }
        let mut space = SPACE.lock();
        let result = space.prepare(extent, change).and_then(|()| call(extent));
        result.map(|()| space.record(extent, change)).map_err(|it| Error::refused(failure, it))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        observer::notify(|it| (it.released)(self.extent.start, self.extent.len()));
        // SAFETY: the region owns its mapping, and ends here.
        unsafe { mapping::release(self.extent) };
    }
}

fn invalid(range: &Range<usize>, why: impl Display) -> Error {
    Error::formatted(
        ErrorKind::InvalidRange,
        format_args!("cannot use {range:?} of the region: {why}"),
    )
}

fn commit(space: &mut Space, extent: Extent) -> Result<(), Errno> {
    space.prepare(extent, Change::Commit)?;
    let holes = || space.pieces(extent).filter(|(_, state)| !state.committed).map(|(hole, _)| hole);
    for (done, hole) in holes().enumerate() {
        // SAFETY: the pages are the region's, and uncommitted, so nothing refers to them.
        let open = || unsafe { os::protect(hole, Protection::ReadWrite) };
        if let Err(refusal) = os::use_huge_pages(hole, false).and_then(|()| open()) {
            for hole in holes().take(done + 1) {
                // SAFETY: likewise. If this fails too, they are as after `discard`.
                let _ = unsafe { os::protect(hole, Protection::None) };
            }
            return Err(refusal);
        }
    }
    space.record(extent, Change::Commit);
    Ok(())
}

/// Room under the hard limits of each tag that a commit adds to. The claim goes before its tag.
struct Admission {
    first: Option<(Claim, Tag)>,
    others: Vec<(Claim, Tag)>,
}

impl Admission {
    fn to_commit(mut rest: Extent) -> Result<Admission, Error> {
        let mut admission = Admission { first: None, others: Vec::new() };
        while let Some((tag, bytes)) = next_run(&mut rest) {
            let claim = budget::claim(tag.node(), bytes, 0);
            let entry = (claim.map_err(|overrun| Error::over_budget(bytes, overrun))?, tag);
            if admission.first.is_none() {
                admission.first = Some(entry);
            } else if admission.others.try_reserve(1).is_ok() {
                admission.others.push(entry);
            } else {
                return Err(Error::refused("cannot commit", Errno::NO_MEMORY));
            }
        }
        Ok(admission)
    }
}

/// Takes the leading uncommitted pieces of one tag off `rest`, and returns the tag and their size.
fn next_run(rest: &mut Extent) -> Option<(Tag, u64)> {
    let space = SPACE.lock();
    let mut holes = space.pieces(*rest).filter(|(_, state)| !state.committed).peekable();
    let id = holes.peek()?.1.tag;
    let mut bytes = 0;
    for (hole, _) in holes.take_while(|(_, state)| state.tag == id) {
        bytes += hole.len() as u64;
        rest.start = hole.end;
    }
    Some((Tag::of(id), bytes))
}

/// The size of the system's pages.
pub fn page_size() -> usize {
    os::page_size()
}

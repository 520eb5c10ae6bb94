//! From an address to the descriptor of its slice, in two loads.
//!
//! Descriptors live apart from the blocks, in one leaf for each GiB of address space. Leaves are never
//! unmapped, so a stale descriptor can always be read. This layer knows only their size.

#![allow(unsafe_code)]

use super::SLICE;
use crate::os::{self, Errno, Extent, ForkLock, Lock, Solo};
use crate::tracker::space::{Change, Origin};
use crate::tracker::{TagId, Zeroable};
use crate::vm::mapping::{self, Fresh, Purpose};

pub(crate) const DESCRIPTOR: usize = 64;
const LEAF_SPAN: usize = 1 << 30;
const LEAF_LEN: usize = LEAF_SPAN / SLICE * DESCRIPTOR;
const LEAVES: usize = (1 << os::ADDRESS_BITS) / LEAF_SPAN;

/// For each leaf: where descriptor zero would be if the leaf had them all, wrapping, which saves a
/// free the masking. Zero is no leaf. Each entry is written once, under [`GROWTH`].
static ROOT: [Solo<usize>; LEAVES] = [const { Solo::<usize>::new(0) }; LEAVES];
static GROWTH: Lock<()> = Lock::new(());

/// The type of the descriptors.
///
/// # Safety
/// It is at most [`DESCRIPTOR`] bytes long and as much aligned, and no other type has this trait.
pub(crate) unsafe trait Entry: Zeroable {}

pub(super) fn lock() -> &'static dyn ForkLock {
    &GROWTH
}

fn place(origin: usize, address: usize) -> usize {
    origin.wrapping_add(address / SLICE * DESCRIPTOR)
}

/// The descriptor for `address`.
///
/// # Safety
/// `address` was covered before the calling thread came to know of it.
#[inline(always)]
pub(crate) unsafe fn locate<T: Entry>(address: usize) -> &'static T {
    let (slice, offset) = os::shift_and_scale::<{ SLICE.ilog2() }, DESCRIPTOR>(address);
    // SAFETY: `cover` refuses addresses beyond the root, and its only write to the entry came before.
    let origin = unsafe { ROOT.get_unchecked(slice / (LEAF_SPAN / SLICE)).unchanging() };
    // SAFETY: as in `find`, since this is the same place.
    unsafe { &*std::ptr::with_exposed_provenance(origin.wrapping_add(offset)) }
}

/// Like [`locate`], for any address.
#[inline]
pub(crate) fn find<T: Entry>(address: usize) -> Option<&'static T> {
    // The steps are those of `locate`, so that a caller of both takes them once.
    let (slice, offset) = os::shift_and_scale::<{ SLICE.ilog2() }, DESCRIPTOR>(address);
    // Pairs with the store in `add_leaf`.
    let origin = ROOT.get(slice / (LEAF_SPAN / SLICE))?.acquire();
    if origin == 0 {
        return None;
    }
    // SAFETY: the place is aligned and in a leaf, which stays mapped and holds only zeroes and `T`s.
    Some(unsafe { &*std::ptr::with_exposed_provenance(origin.wrapping_add(offset)) })
}

/// The descriptors of `extent`, as a part of each leaf that has some.
fn parts(extent: Extent) -> impl Iterator<Item = Extent> {
    (extent.start / LEAF_SPAN..extent.end.div_ceil(LEAF_SPAN)).map(move |index| {
        let part = extent.within(Extent::at(index * LEAF_SPAN, LEAF_SPAN));
        // Pairs with the store in `add_leaf`.
        Extent::at(place(ROOT[index].acquire(), part.start), part.len() / SLICE * DESCRIPTOR)
    })
}

/// Makes the descriptors for `extent` exist. They start as zeroes.
pub(super) fn cover(extent: Extent) -> Result<(), Errno> {
    (extent.start / LEAF_SPAN..extent.end.div_ceil(LEAF_SPAN)).try_for_each(add_leaf)?;
    parts(extent).try_for_each(|part| mapping::note(part.widened(os::page_size()), Change::Commit))
}

/// Gives `extent` descriptors that stay zero, without recording anything.
pub(crate) fn cover_unrecorded(extent: Extent) -> Result<(), Errno> {
    for index in extent.start / LEAF_SPAN..extent.end.div_ceil(LEAF_SPAN) {
        let root = ROOT.get(index).ok_or(Errno::NO_MEMORY)?;
        // Its holder waits for the space lock, which the interrupted caller may have.
        let _growth = GROWTH.try_lock();
        // These pair with those in `add_leaf`.
        if root.acquire() == 0 {
            let leaf = os::map(LEAF_LEN, 1, os::Protection::ReadWrite, false)?;
            root.release(leaf.start.wrapping_sub(index * LEAF_LEN));
        }
    }
    Ok(())
}

fn add_leaf(index: usize) -> Result<(), Errno> {
    let root = ROOT.get(index).ok_or(Errno::NO_MEMORY)?;
    // Pairs with the store below.
    if root.acquire() != 0 {
        return Ok(());
    }
    let leaf = Fresh::map(LEAF_LEN, 1, Purpose::Arena { huge_pages: false })?;
    let origin = leaf.extent().start.wrapping_sub(index * LEAF_LEN);
    if origin == 0 {
        // It would look like no leaf. That needs one that is mapped a thousand times lower than what
        // it covers, at exactly that address.
        return Err(Errno::NO_MEMORY);
    }
    let _growth = GROWTH.lock();
    if root.get() == 0 {
        leaf.record(TagId::METADATA, Origin::Private, false)?;
        // Pairs with the loads above.
        root.release(origin);
    }
    Ok(())
}

/// Frees the descriptors of an arena that holds no block and is about to be unmapped.
pub(super) fn uncover(arena: Extent) {
    for part in parts(arena).map(|part| part.narrowed(os::page_size())) {
        // SAFETY: these pages hold only the arena's descriptors, which may become zeroes at any time.
        if !part.is_empty() && unsafe { os::discard(part) }.is_ok() {
            // Without metadata for the record they go on counting as committed.
            let _ = mapping::note(part, Change::Uncommit);
        }
    }
}

crate::tracker::layout! {
    .with_address(Key::PageMap, &raw const ROOT, 0)
    .with(Key::LeafSlices, LEAF_SPAN / SLICE)
    .with(Key::Slice, SLICE)
    .with(Key::DescriptorSize, DESCRIPTOR)
}

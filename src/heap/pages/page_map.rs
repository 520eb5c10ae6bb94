//! From an address to the descriptor of its slice, in two loads.
//!
//! Descriptors live apart from the blocks, in one leaf for each GiB of address space. Leaves are never
//! unmapped, so a stale descriptor can always be read. This layer knows only their size.

#![allow(unsafe_code)]

use super::{Pages, SLICE};
use crate::os::{self, Errno, Extent, Solo};
use crate::tracker::TagId;
use crate::tracker::space::{Change, Origin};
use crate::vm::mapping::{self, Fresh, Purpose};

pub(crate) const DESCRIPTOR: usize = 64;
const LEAF_SPAN: usize = 1 << 30;
const LEAF_LEN: usize = LEAF_SPAN / SLICE * DESCRIPTOR;
/// Linux maps nothing above 2^48 unless it is asked to.
const LEAVES: usize = 1 << 18;

/// For each leaf: where descriptor zero would be if the leaf had them all, wrapping, which saves a
/// free the masking. Zero is no leaf. Written once, under the page lock.
static ROOT: [Solo<usize>; LEAVES] = [const { Solo::<usize>::new(0) }; LEAVES];

fn descriptor(origin: usize, address: usize) -> usize {
    origin.wrapping_add(address / SLICE * DESCRIPTOR)
}

/// The address of the descriptor for `address`.
///
/// # Safety
/// `address` was covered before the caller came to know of it.
#[inline(always)]
pub(crate) unsafe fn locate(address: usize) -> usize {
    let (slice, offset) = os::shift_and_scale::<{ SLICE.ilog2() }, DESCRIPTOR>(address);
    // SAFETY: `cover` refuses addresses beyond the root, and its only write to the entry came before.
    unsafe { ROOT.get_unchecked(slice / (LEAF_SPAN / SLICE)).settled() }.wrapping_add(offset)
}

/// Like [`locate`], for any address.
pub(crate) fn find(address: usize) -> Option<usize> {
    // Pairs with the store in `cover`.
    let origin = ROOT.get(address / LEAF_SPAN)?.acquire();
    (origin != 0).then(|| descriptor(origin, address))
}

/// Whether the descriptor for `address` is in a committed part of a leaf.
pub(super) fn is_covered(address: usize) -> bool {
    find(address).is_some_and(mapping::is_committed)
}

/// Makes the descriptors for `extent` exist. They start as zeroes.
pub(super) fn cover(_: &mut Pages, extent: Extent) -> Result<(), Errno> {
    for index in extent.start / LEAF_SPAN..extent.end.div_ceil(LEAF_SPAN) {
        let root = ROOT.get(index).ok_or(Errno::NO_MEMORY)?;
        if root.get() == 0 {
            let leaf = Fresh::map(LEAF_LEN, 1, Purpose::Arena { huge_pages: false })?;
            let origin = leaf.extent().start.wrapping_sub(index * LEAF_LEN);
            if origin == 0 {
                // It would look like no leaf. That needs one mapped a thousand times lower than
                // what it covers, at exactly that address.
                return Err(Errno::NO_MEMORY);
            }
            leaf.record(TagId::METADATA, Origin::Private, false)?;
            // Pairs with the load in `find`.
            root.release(origin);
        }
        let part = extent.within(Extent::at(index * LEAF_SPAN, LEAF_SPAN));
        let first = descriptor(root.get(), part.start);
        let descriptors = Extent::at(first, part.len() / SLICE * DESCRIPTOR);
        mapping::note(descriptors.widened(os::page_size()), Change::Commit)?;
    }
    Ok(())
}

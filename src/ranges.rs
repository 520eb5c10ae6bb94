//! Reading the model of the address space. These are exported from `vm`.

use crate::front::scope::as_reader;
use crate::heap;
use crate::os::{self, Extent};
use crate::tracker::space::{self, EVERYWHERE, Origin, SPACE, Space};
use crate::tracker::{Tag, TagId};

/// Neighbouring addresses with one tag and one state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeInfo {
    /// The first address.
    pub start: usize,
    /// The length in bytes.
    pub len: usize,
    /// Whether it is committed, or only reserved.
    pub committed: bool,
    /// Whose it is. Like any handle, it keeps a transient tag open.
    pub tag: Tag,
}

impl RangeInfo {
    fn new(extent: Extent, committed: bool, tag: TagId) -> RangeInfo {
        RangeInfo { start: extent.start, len: extent.len(), committed, tag: Tag::of(tag) }
    }
}

/// Every known range, by address, with equal neighbours merged.
///
/// The heap's arenas are under `nmt/heap`, and a huge block is under its own tag. The list itself
/// counts under `nmt`.
///
/// It reads a thousand ranges at a time, so that no allocation waits for the whole list. A longer list
/// is therefore not of one instant, though each range is as it was at some time during the call.
pub fn ranges() -> Vec<RangeInfo> {
    const BATCH: usize = 1000;
    let (mut ranges, mut rest) = (Vec::new(), EVERYWHERE);
    space::catch_up();
    let expected = with_margin(SPACE.lock().piece_count());
    as_reader(|| ranges.reserve_exact(expected));
    loop {
        // Nothing may be allocated under the lock, so a batch takes only the room that there is.
        let room = BATCH.min(ranges.capacity() - ranges.len());
        let space = SPACE.lock();
        let mut pieces = space.pieces(rest);
        let batch = pieces.by_ref().take(room);
        ranges.extend(batch.map(|(at, it)| RangeInfo::new(at, it.committed, it.tag)));
        let next = pieces.next();
        drop(pieces);
        drop(space);
        let Some((next, _)) = next else { break };
        rest.start = ranges.last().map_or(next.start, |last| last.start + last.len);
        as_reader(|| ranges.reserve(1));
        // The lock is not fair, so a thread that waited for it is given time to take it.
        os::pause();
    }
    merge(&mut ranges);
    ranges
}

/// Room for `count` things and those that come while it is being made.
pub(crate) fn with_margin(count: usize) -> usize {
    count + count / 8 + 32
}

/// Fills `out` without allocating. Returns false if it has too little capacity.
pub(crate) fn copy_ranges(space: &Space, out: &mut Vec<RangeInfo>) -> bool {
    let fits = space.piece_count() <= out.capacity() - out.len();
    if fits {
        out.extend(
            space.pieces(EVERYWHERE).map(|(at, it)| RangeInfo::new(at, it.committed, it.tag)),
        );
    }
    fits
}

/// Joins neighbours that look the same to a user. The model keeps them apart if they are different
/// mappings, or if one still carries the id of a closed tag that now counts for the other's.
pub(crate) fn merge(ranges: &mut Vec<RangeInfo>) {
    ranges.dedup_by(|next, last| {
        let equal = last.start + last.len == next.start
            && (last.committed, &last.tag) == (next.committed, &next.tag);
        last.len += if equal { next.len } else { 0 };
        equal
    });
}

/// The range that holds `address`, as [`ranges`] would list it.
///
/// In the heap's arenas it is the span or block there, under the tag that owns it.
///
/// It takes O(log n) among n ranges, however many adjacent regions the answer spans. Where the closing
/// of a transient tag has made neighbours equal, the first call pays that once more for each of them.
pub fn lookup(address: usize) -> Option<RangeInfo> {
    space::catch_up();
    let (range, origin) = {
        let mut space = SPACE.lock();
        let heir = |tag| crate::tracker::tags::with_node(tag, |node| node.id());
        let (extent, state) = space.range_at(address, heir)?;
        (RangeInfo::new(extent, state.committed, state.tag), state.origin)
    };
    // The pages that were purged between a span's survivors are the heap's again.
    let holding = (origin == Origin::Arena && range.committed).then(|| heap::holding_at(address));
    let committed = Extent::at(range.start, range.len);
    Some(
        holding
            .flatten()
            .map_or(range, |it| RangeInfo::new(it.extent.within(committed), true, it.tag)),
    )
}

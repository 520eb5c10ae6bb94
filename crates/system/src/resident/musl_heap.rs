//! Finds the memory of musl's `malloc`, from version 1.2.1 on.
//!
//! It maps *groups* of blocks, and keeps a record of each in `[heap]`, which holds nothing else.

use nmt_model::resident::Owner;
use nmt_model::resident::claims::{Claimant, Claims};
use nmt_model::resident::smaps::Mapping;

use super::page_reader::PageReader;

/// The size of an area of records, and the unit of a group's length.
const UNIT: usize = 4096;
const WORD: usize = size_of::<usize>();
/// An area begins with a secret, the next area and its number of records.
const HEADER_WORDS: usize = 3;
const RECORD_WORDS: usize = 5;

/// A record counts if it names a group that names it in turn. In any other `[heap]` the search ends
/// at the first page.
pub(super) fn claim(claims: &mut Claims, mappings: &[Mapping], pages: &mut PageReader) {
    let heaps = mappings.iter().filter(|mapping| mapping.accessible && mapping.name == b"[heap]");
    for area in heaps.flat_map(|heap| heap.range.clone().step_by(UNIT)) {
        let Some(words) = pages.peek::<{ UNIT / WORD }>(area) else { return };
        let records = words[HEADER_WORDS..].as_chunks::<RECORD_WORDS>().0;
        if words[HEADER_WORDS - 1] != records.len() {
            return;
        }
        for (index, &[_previous, _next, group, _masks, shape]) in records.iter().enumerate() {
            let record = area + (HEADER_WORDS + index * RECORD_WORDS) * WORD;
            // The length is above 12 other bits. It is zero for a group inside another.
            let len = (shape >> 12) * UNIT;
            if len > 0
                && group % UNIT == 0
                && pages.peek(group) == Some([record])
                && let Some(end) = group.checked_add(len)
            {
                claims.claim(group..end, Claimant::Other(Owner::CHeap));
            }
        }
    }
}

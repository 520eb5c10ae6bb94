//! Claims what nmt itself knows of: the heap's spans and blocks, and then all ranges.

use std::collections::HashMap;

use super::claims::{Claimant, Claims};
use super::rows::RowBuilder;
use crate::{Tag, heap, vm};

/// The room that the survey needs to take the blocks of any one span.
const SURVEY_BATCH: usize = 8192;

pub(super) fn claim(claims: &mut Claims, rows: &mut RowBuilder) {
    let mut batch = Vec::with_capacity(SURVEY_BATCH);
    let mut row_of_tag = HashMap::new();
    let mut from = 0;
    while let Some(next) = heap::survey(from, &mut batch) {
        for held in batch.drain(..) {
            let row = row_of_tag
                .entry(held.tag.bits())
                .or_insert_with(|| rows.tag_row(Tag::of(held.tag).name()));
            claims.claim(held.extent.start..held.extent.end, Claimant::Heap(*row));
        }
        from = next;
    }
    // What is left of the arenas, which is their free space, goes to `nmt/heap` here.
    for range in vm::ranges() {
        let row = rows.tag_row(range.tag.name());
        claims.claim(range.start..range.start + range.len, Claimant::Tag(row));
    }
}

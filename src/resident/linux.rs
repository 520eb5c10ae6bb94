//! Measures this process, from what only it knows: its heap, its ranges and its loader.

use std::collections::HashMap;

use nmt_model::resident::Resident;
use nmt_model::resident::areas::Known;
use nmt_model::resident::claims::{Claimant, Claims};
use nmt_model::resident::rows::RowBuilder;
use nmt_system::procfs::Process;
use nmt_system::resident::Division;

use super::loader::loaded_segments;
use crate::background::is_filtered;
use crate::report::report;
use crate::{Tag, heap, vm};

/// The room that the survey needs to take the blocks of any one span.
const SURVEY_BATCH: usize = 8192;

pub(super) fn measure() -> std::io::Result<Resident> {
    Ok(Division::new(Process::Own, known, is_filtered)?.into_table(|| report().0))
}

/// Claims the heap's spans and blocks, and then all ranges.
fn known() -> Known {
    let (mut claims, mut rows) = (Claims::default(), RowBuilder::default());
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
    Known { claims, rows, landmarks: loaded_segments() }
}

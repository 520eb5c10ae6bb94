//! Reads the range model, whose tree the process may be turning meanwhile.

use std::collections::HashSet;
use std::ops::Range;

use nmt_model::layout::Key;

use super::image::Image;

const TRIES: usize = 8;
const MAX_PIECES: usize = 1 << 22;

pub(super) struct Piece {
    pub range: Range<usize>,
    /// The id as the process has it.
    pub tag: u32,
    pub committed: bool,
    pub in_arena: bool,
}

/// The pieces are disjoint and in order of address.
pub(super) fn read(image: &Image) -> Vec<Piece> {
    let mut best = Vec::new();
    for attempt in 0..image.tries(TRIES) {
        if attempt >= TRIES / 2 {
            image.pause();
        }
        let expected = image.word(image.root[Key::RangeCount]);
        let pieces = walk(image);
        if expected == Some(pieces.len() as u64) {
            return pieces;
        }
        best = std::cmp::max_by_key(best, pieces, Vec::len);
    }
    image.note("the list of ranges was changing or is damaged, so some may lack their tag");
    best
}

/// Reads the tree a level at a time.
fn walk(image: &Image) -> Vec<Piece> {
    let root = image.root;
    let (mut pieces, mut seen) = (Vec::new(), HashSet::new());
    let mut level = Vec::from_iter(image.word(root[Key::RangeRoot]).map(|top| top as usize));
    while !level.is_empty() && seen.len() < MAX_PIECES {
        level.retain(|node| *node != 0 && seen.insert(*node));
        image.each(&std::mem::take(&mut level), root[Key::RangeSize], |_, node| {
            level.extend(node.words::<2>(root[Key::RangeChildren]).map(|child| child as usize));
            pieces.push(Piece {
                range: node.address(root[Key::RangeStart])..node.address(root[Key::RangeEnd]),
                tag: node.u32(root[Key::RangeTag]),
                committed: node.u8(root[Key::RangeCommitted]) != 0,
                in_arena: usize::from(node.u8(root[Key::RangeOrigin])) == root[Key::OriginArena],
            });
        });
    }
    pieces.retain(|piece| !piece.range.is_empty());
    pieces.sort_unstable_by_key(|piece| piece.range.start);
    pieces.dedup_by(|next, last| next.range.start < last.range.end);
    pieces
}

//! Which row each address counts for. The first claim to an address stands.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Owner;

/// The position of a tag's row in the [`RowBuilder`](super::rows::RowBuilder).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TagRow(pub usize);

/// The row that a range of addresses counts for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Claimant {
    /// A tag's spans and blocks in the heap's arenas.
    Heap(TagRow),
    /// A tag's mappings.
    Tag(TagRow),
    Other(Owner),
}

/// Addresses with one claimant.
pub struct Piece {
    pub range: Range<usize>,
    pub claimant: Claimant,
}

/// Disjoint ranges: the end and the claimant of each, by its start.
#[derive(Default)]
pub struct Claims(BTreeMap<usize, (usize, Claimant)>);

impl Claims {
    /// Gives `claimant` whatever is still unclaimed in `range`.
    pub fn claim(&mut self, range: Range<usize>, claimant: Claimant) {
        for gap in self.gaps(range) {
            match self.0.range_mut(..gap.start).next_back() {
                Some((_, (end, same))) if *end == gap.start && *same == claimant => *end = gap.end,
                _ => drop(self.0.insert(gap.start, (gap.end, claimant))),
            }
        }
    }

    /// The unclaimed parts of `range`, in order.
    pub fn gaps(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut gaps = Vec::new();
        self.walk(range, |part, claimant| gaps.extend(claimant.is_none().then_some(part)));
        gaps
    }

    /// Cuts all of `range` into pieces, in order. Neighbours have different claimants.
    pub fn pieces(&self, range: Range<usize>, unclaimed: Claimant) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        self.walk(range, |range, claimant| {
            let claimant = claimant.unwrap_or(unclaimed);
            match pieces.last_mut() {
                Some(last) if last.claimant == claimant => last.range.end = range.end,
                _ => pieces.push(Piece { range, claimant }),
            }
        });
        pieces
    }

    fn walk(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>, Option<Claimant>)) {
        if range.is_empty() {
            return;
        }
        let earlier = self.0.range(..range.start).next_back();
        let mut at = range.start;
        for (&start, &(end, claimant)) in earlier.into_iter().chain(self.0.range(range.clone())) {
            let claimed = start.max(at)..range.end.min(end);
            if claimed.is_empty() {
                continue;
            }
            if at < claimed.start {
                visit(at..claimed.start, None);
            }
            at = claimed.end;
            visit(claimed, Some(claimant));
        }
        if at < range.end {
            visit(at..range.end, None);
        }
    }
}

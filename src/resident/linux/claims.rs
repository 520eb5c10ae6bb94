//! Who holds which addresses. The first claim to an address stands.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::resident::Owner;

/// The position of a tag's row in the ledger.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct TagRow(pub(super) usize);

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) enum Holder {
    Tag(TagRow),
    /// Heap pages with the blocks of several tags.
    Shared(Rc<SharedPages>),
    Other(Owner),
}

#[derive(Debug, Eq, PartialEq)]
pub(super) struct SharedPages {
    pub(super) range: Range<usize>,
    /// The bytes in each tag's blocks.
    pub(super) blocks: Vec<(TagRow, u64)>,
    /// Who holds the space between the blocks.
    pub(super) spare: TagRow,
}

/// Addresses with one holder.
pub(super) struct Piece<'a> {
    pub(super) range: Range<usize>,
    pub(super) holder: &'a Holder,
}

/// Disjoint ranges: the end and the holder of each, by its start.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<usize, (usize, Holder)>);

impl Claims {
    /// Gives `holder` whatever is still unclaimed in `range`.
    pub(super) fn claim(&mut self, range: Range<usize>, holder: Holder) {
        for gap in self.gaps(range) {
            match self.0.range_mut(..gap.start).next_back() {
                Some((_, (end, same))) if *end == gap.start && *same == holder => *end = gap.end,
                _ => drop(self.0.insert(gap.start, (gap.end, holder.clone()))),
            }
        }
    }

    /// The unclaimed parts of `range`, in order.
    pub(super) fn gaps(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut gaps = Vec::new();
        self.walk(range, |part, holder| gaps.extend(holder.is_none().then_some(part)));
        gaps
    }

    /// Cuts all of `range` into pieces, in order. Neighbours have different holders.
    pub(super) fn pieces<'a>(&'a self, range: Range<usize>, unclaimed: &'a Holder) -> Vec<Piece<'a>> {
        let mut pieces: Vec<Piece<'a>> = Vec::new();
        self.walk(range, |range, holder| {
            let holder = holder.unwrap_or(unclaimed);
            match pieces.last_mut() {
                Some(last) if last.holder == holder => last.range.end = range.end,
                _ => pieces.push(Piece { range, holder }),
            }
        });
        pieces
    }

    fn walk<'a>(&'a self, range: Range<usize>, mut visit: impl FnMut(Range<usize>, Option<&'a Holder>)) {
        if range.is_empty() {
            return;
        }
        let earlier = self.0.range(..range.start).next_back();
        let mut at = range.start;
        for (&start, (end, holder)) in earlier.into_iter().chain(self.0.range(range.clone())) {
            let claimed = start.max(at)..range.end.min(*end);
            if claimed.is_empty() {
                continue;
            }
            if at < claimed.start {
                visit(at..claimed.start, None);
            }
            at = claimed.end;
            visit(claimed, Some(holder));
        }
        if at < range.end {
            visit(at..range.end, None);
        }
    }
}

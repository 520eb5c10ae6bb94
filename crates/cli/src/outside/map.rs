//! Joins what the kernel has mapped and what nmt has recorded into one list of ranges.

use std::ops::Range;

use nmt_model::resident::Owner;
use nmt_model::resident::areas::Area;

use super::ranges::Piece;

pub(crate) struct Line {
    pub area: Area,
    /// For a tag, what nmt counts as committed. Anything else is committed if it can be accessed.
    pub committed: u64,
}

/// Both lists are disjoint and in order of address, and so is the result.
pub(super) fn lines<'a>(
    mut areas: Vec<Area>,
    pieces: &[Piece],
    name: impl Fn(u32) -> &'a str,
) -> Vec<Line> {
    // A core leaves mappings out, and a program may record addresses that are not the kernel's.
    let resident = areas.first().and_then(|area| area.resident).map(|_| 0);
    let mut unmapped = Vec::new();
    for piece in pieces {
        let mut start = piece.range.start;
        let ends = overlapping(&areas, |area| &area.range, &piece.range).map(|it| it.range.clone());
        for mapped in ends.chain(std::iter::once(piece.range.end..piece.range.end)) {
            if start < mapped.start {
                let (range, name) = (start..mapped.start, name(piece.tag).into());
                unmapped.push(Area {
                    range,
                    owner: Owner::Tag,
                    name,
                    file: String::new(),
                    accessible: false,
                    resident,
                });
            }
            start = mapped.end;
        }
    }
    areas.extend(unmapped);
    areas.sort_by_key(|area| area.range.start);

    let line = |area: Area| {
        let Range { start, end } = area.range;
        let committed =
            overlapping(pieces, |piece| &piece.range, &area.range).filter(|it| it.committed);
        let committed = match area.owner {
            Owner::Tag => {
                committed.map(|it| it.range.end.min(end) - it.range.start.max(start)).sum()
            }
            _ if area.accessible => end - start,
            _ => 0,
        };
        Line { area, committed: committed as u64 }
    };
    let mut lines = Vec::from_iter(areas.into_iter().map(line));
    lines.dedup_by(|next, last| {
        let (low, high) = (&mut last.area, &next.area);
        let is_alike = low.range.end == high.range.start
            && (low.owner, &low.name, &low.file) == (high.owner, &high.name, &high.file);
        if is_alike {
            low.range.end = high.range.end;
            low.resident = low.resident.zip(high.resident).map(|(low, high)| low + high);
            last.committed += next.committed;
        }
        is_alike
    });
    lines
}

fn overlapping<'a, T>(
    items: &'a [T],
    range_of: fn(&T) -> &Range<usize>,
    range: &Range<usize>,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let (first, end) = (items.partition_point(|it| range_of(it).end <= range.start), range.end);
    items[first..].iter().take_while(move |it| range_of(it).start < end)
}

//! Joins what the kernel has mapped and what nmt has recorded into one list of ranges.

use std::ops::Range;

use nmt_model::resident::Owner;
use nmt_model::resident::areas::Area;

use super::ranges::Piece;

/// Both lists are disjoint and in order of address, and so is the result.
pub(super) fn lines<'a>(
    mut areas: Vec<Area>,
    pieces: &[Piece],
    name: impl Fn(u32) -> &'a str,
) -> Vec<Area> {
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
                    committed: 0,
                    resident,
                });
            }
            start = mapped.end;
        }
    }
    areas.extend(unmapped);
    areas.sort_by_key(|area| area.range.start);

    for area in areas.iter_mut().filter(|area| area.owner == Owner::Tag) {
        let Range { start, end } = area.range;
        let parts =
            overlapping(pieces, |piece| &piece.range, &area.range).filter(|it| it.committed);
        area.committed =
            parts.map(|it| (it.range.end.min(end) - it.range.start.max(start)) as u64).sum();
    }
    areas.dedup_by(|high, low| {
        let is_alike = low.range.end == high.range.start
            && (low.owner, &low.name, &low.file) == (high.owner, &high.name, &high.file);
        if is_alike {
            low.range.end = high.range.end;
            low.resident = low.resident.zip(high.resident).map(|(low, high)| low + high);
            low.committed += high.committed;
        }
        is_alike
    });
    areas
}

fn overlapping<'a, T>(
    items: &'a [T],
    range_of: fn(&T) -> &Range<usize>,
    range: &Range<usize>,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let (first, end) = (items.partition_point(|it| range_of(it).end <= range.start), range.end);
    items[first..].iter().take_while(move |it| range_of(it).start < end)
}

//! Finds who holds each part of the heap's arenas, for the RSS breakdown.

use std::ops::Range;

use super::image::Image;
use super::memory::Record;
use super::ranges::Piece;
use super::root::Root;
use crate::tracker::Key;

/// The most descriptors that are read at a time.
const BATCH: usize = 1024;
/// More would take gibibytes to list. The rest stays with `nmt/heap`.
const MAX_HOLDINGS: usize = 1 << 25;

/// The dedicated spans, the large blocks and the blocks of shared spans, each with the id of its tag.
#[derive(Default)]
struct Holdings(Vec<(Range<usize>, u32)>);

impl Holdings {
    fn add(&mut self, start: usize, len: usize, tag: u32) {
        let end = start.saturating_add(len);
        match self.0.last_mut() {
            Some((last, same)) if last.end == start && *same == tag => last.end = end,
            _ => self.0.push((start..end, tag)),
        }
    }
}

struct Class {
    size: usize,
    span_len: usize,
    /// The blocks in a shared span.
    capacity: usize,
}

/// Gives nothing for the portable back end, which has no arenas.
pub(super) fn survey(image: &Image, pieces: &[Piece]) -> Vec<(Range<usize>, u32)> {
    let root = image.root;
    if !root.describes_heap() {
        return Vec::new();
    }
    let (slice, classes) = (root[Key::Slice], classes(image));
    let (per_leaf, size) = (root[Key::LeafSlices], root[Key::DescriptorSize]);
    let (mut holdings, mut next) = (Holdings::default(), 0);
    let arenas = pieces
        .chunk_by(|low, high| low.in_arena == high.in_arena && low.range.end == high.range.start);
    for arena in arenas.filter(|pieces| pieces[0].in_arena) {
        let end = arena[arena.len() - 1].range.end / slice;
        next = next.max(arena[0].range.start / slice);
        while next < end && holdings.0.len() < MAX_HOLDINGS {
            let count = (end - next).min(per_leaf - next % per_leaf).min(BATCH);
            let entry = root[Key::PageMap].wrapping_add(next / per_leaf * size_of::<usize>());
            let place = image.word(entry).map(|origin| (origin as usize).wrapping_add(next * size));
            let Some(descriptors) = place.and_then(|place| image.read(place, count * size)) else {
                break;
            };
            for (number, descriptor) in (next..).zip(descriptors.chunks(size)) {
                add_slice(image, &classes, number * slice, Record(descriptor), &mut holdings);
            }
            next += count;
        }
    }
    holdings.0
}

fn classes(image: &Image) -> Vec<Class> {
    let root = image.root;
    let table = image.read(root[Key::Classes], root[Key::ClassCount] * root[Key::ClassSize]);
    let class = |class: Record| Class {
        size: class.u32(root[Key::ClassBlockSize]) as usize,
        span_len: usize::from(class.u8(root[Key::ClassSlices])).max(1) * root[Key::Slice],
        capacity: class.u16(root[Key::ClassSharedCapacity]).into(),
    };
    table.unwrap_or_default().chunks(root[Key::ClassSize]).map(Record).map(class).collect()
}

fn tag_in(root: &Root, label: u32) -> u32 {
    label & root[Key::LabelTagMask] as u32
}

/// Adds what starts in the slice at `start`.
fn add_slice(
    image: &Image,
    classes: &[Class],
    start: usize,
    descriptor: Record,
    out: &mut Holdings,
) {
    let root = image.root;
    let state = usize::from(descriptor.u8(root[Key::DescriptorState]));
    let tag = tag_in(root, descriptor.u32(root[Key::DescriptorLabel]));
    if state == root[Key::StateLarge] {
        let start = start.saturating_add(descriptor.u16(root[Key::LargeOffset]).into());
        // The descriptor may have become a span's during the read.
        return out.add(
            start,
            descriptor.address(root[Key::LargeLen]).min(root[Key::LargeMaxLen]),
            tag,
        );
    }
    let class = usize::from(descriptor.u8(root[Key::SpanClass])) & root[Key::SpanClassMask];
    let Some(class) = classes.get(class).filter(|_| state >= root[Key::StateFirstSpan]) else {
        return;
    };
    if descriptor.address(root[Key::SpanFlags]) & root[Key::SpanSharedFlag] == 0 {
        return out.add(start, class.span_len, tag);
    }
    let len = class.capacity * size_of::<u32>();
    let labels =
        image.read(start.wrapping_add(class.span_len).wrapping_sub(len), len).unwrap_or_default();
    let unlinked = descriptor.u16(root[Key::SpanUnlinked]);
    for (index, label) in labels.as_chunks().0.iter().rev().enumerate() {
        let (offset, label) = (index * class.size, u32::from_ne_bytes(*label));
        let part = offset * u16::BITS as usize / class.span_len;
        if label != 0 && offset < class.span_len && unlinked >> part & 1 == 0 {
            out.add(start.saturating_add(offset), class.size, tag_in(root, label));
        }
    }
}

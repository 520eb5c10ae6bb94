//! Finds who holds each part of the heap's arenas, for the RSS breakdown.

use std::ops::Range;

use nmt_model::layout::Key;

use super::image::Image;
use super::memory::Record;
use super::ranges::Piece;
use super::root::Root;

/// The most descriptors that are read at a time.
const BATCH: usize = 1024;
/// The size of a mark, and of a label.
const WORD: usize = size_of::<u32>();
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
    colours: usize,
}

/// Gives nothing for the portable back end, which has no arenas, or for spans of another layout.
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
            let entry = root[Key::Marks].wrapping_add(next / per_leaf * size_of::<usize>());
            let Some(origin) = image.word(entry) else { break };
            let mark_of = |slice: usize| (origin as usize).wrapping_add(slice.wrapping_mul(WORD));
            let leaf_descriptors = mark_of((next / per_leaf + 1) * per_leaf);
            let marks = image.read(mark_of(next), count * WORD);
            let descriptors =
                image.read(leaf_descriptors.wrapping_add(next % per_leaf * size), count * size);
            let Some((marks, descriptors)) = marks.zip(descriptors) else { break };
            for (number, (mark, descriptor)) in
                (next..).zip(marks.chunks(WORD).zip(descriptors.chunks(size)))
            {
                let mark = Record(mark).u32(0) as usize;
                add_slice(
                    image,
                    &classes,
                    number * slice,
                    (mark, Record(descriptor)),
                    &mut holdings,
                );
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
        colours: class.u16(root[Key::ClassColours]).into(),
        capacity: class.u16(root[Key::ClassSharedCapacity]).into(),
    };
    table.unwrap_or_default().chunks(root[Key::ClassSize]).map(Record).map(class).collect()
}

fn tag_in(root: &Root, label: u32) -> u32 {
    label & root[Key::LabelTagBits] as u32
}

/// Adds what starts in the slice at `start`.
fn add_slice(
    image: &Image,
    classes: &[Class],
    start: usize,
    (mark, descriptor): (usize, Record),
    out: &mut Holdings,
) {
    let root = image.root;
    let state = usize::from(descriptor.u8(root[Key::DescriptorState]));
    let own_label = |index: usize| {
        tag_in(root, descriptor.u32(root[Key::DescriptorLabels].wrapping_add(index * WORD)))
    };
    if state == root[Key::StateLarge] {
        let start = start.saturating_add(descriptor.u16(root[Key::LargeOffset]).into());
        // The descriptor may have become a span's during the read.
        let len = descriptor.address(root[Key::LargeLen]).min(root[Key::LargeMaxLen]);
        return out.add(start, len, own_label(0));
    }
    let number = mark % root[Key::MarkClasses];
    let Some(class) = classes.get(number).filter(|_| state == root[Key::StateSpan] && mark != 0)
    else {
        return;
    };
    let tenant = mark / root[Key::MarkClasses];
    if ![root[Key::MarkShared], root[Key::MarkSharedTransient]].contains(&tenant) {
        return out.add(start, class.span_len, tenant as u32);
    }
    let tags: Vec<u32> = if class.size > root[Key::MaxSmallBlock] {
        (0..class.capacity).map(own_label).collect()
    } else {
        let (len, colour) =
            (class.capacity * WORD, start >> root[Key::ColourShift] & class.colours);
        let labels = image
            .read(start.wrapping_add(class.span_len).wrapping_sub(colour + len), len)
            .unwrap_or_default();
        labels.chunks(WORD).rev().map(|label| tag_in(root, Record(label).u32(0))).collect()
    };
    for (index, tag) in tags.into_iter().enumerate().filter(|(_, tag)| *tag != 0) {
        if index * class.size < class.span_len {
            out.add(start.saturating_add(index * class.size), class.size, tag);
        }
    }
}

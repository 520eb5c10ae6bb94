//! Which pages of a span its survivors do not need. This is arithmetic alone.
//!
//! A span is linked into free lists in sixteen *parts*, so that untouched pages stay so. A block
//! belongs to the part in which it starts. A part without survivors can be unlinked again, and then
//! needs neither its pages nor its labels.

use super::{Class, LabelCell};
use std::ops::Range;

pub(super) const PARTS: usize = u16::BITS as usize;
/// The unit of [`Plan::needed`].
pub(super) const PAGE: usize = 4 << 10;
const MAX_BLOCKS: usize = 8192;

/// How a span is cut into blocks.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub class: Class,
    pub is_shared: bool,
}

impl Shape {
    #[inline]
    pub(super) fn capacity(self) -> usize {
        self.class.capacity(self.is_shared)
    }

    /// The indices of the blocks that belong to these parts.
    pub(super) fn blocks(self, parts: Range<usize>) -> Range<usize> {
        // The numbers are small, and a 32-bit division is the quicker.
        let first = |part| {
            let offset = (part * self.class.span_len() / PARTS) as u32;
            self.capacity().min(offset.div_ceil(self.class.size() as u32) as usize)
        };
        first(parts.start)..first(parts.end)
    }

    pub(super) fn part_of(self, index: usize) -> usize {
        index * self.class.size() * PARTS / self.class.span_len()
    }

    /// How many blocks belong to the parts that have a bit in `parts`.
    #[inline]
    pub(super) fn count(self, parts: u16) -> usize {
        if parts == 0 { 0 } else { self.count_some(parts) }
    }

    #[inline(never)]
    fn count_some(self, parts: u16) -> usize {
        stretches(parts.into()).map(|parts| self.blocks(parts).len()).sum()
    }
}

/// The stretches of set bits.
pub(super) fn stretches(mut bits: u128) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = Some(bits.trailing_zeros()).filter(|_| bits != 0)?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u128::MAX.checked_shl(end).unwrap_or(0);
        Some(start as usize..end as usize)
    })
}

/// Some of a span's blocks, by index.
pub(super) struct BlockSet([u64; MAX_BLOCKS / 64]);

impl BlockSet {
    pub(super) fn new() -> BlockSet {
        BlockSet([0; MAX_BLOCKS / 64])
    }

    pub(super) fn contains(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 == 1
    }

    pub(super) fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }
}

/// What is to become of a span.
pub(super) struct Plan {
    /// One bit for each part without a survivor.
    pub unlinked: u16,
    /// One bit for each page that holds a survivor, or the link or label of a block that stays linked.
    pub needed: u128,
}

/// `free` has the free blocks of the parts that are not in `unlinked` already.
pub(super) fn plan(shape: Shape, unlinked: u16, free: &BlockSet) -> Plan {
    let (size, len) = (shape.class.size(), shape.class.span_len());
    let pages = |bytes: Range<usize>| {
        u128::MAX << (bytes.start / PAGE) & u128::MAX >> (128 - bytes.end.div_ceil(PAGE))
    };
    let mut plan = Plan { unlinked: u16::MAX, needed: 0 };
    for part in (0..PARTS).filter(|part| unlinked >> part & 1 == 0) {
        let blocks = shape.blocks(part..part + 1);
        let Some(last) = blocks.clone().rfind(|index| !free.contains(*index)) else { continue };
        plan.unlinked &= !(1 << part);
        // The blocks of a part all start in one page, so only the last survivor can reach further.
        plan.needed |= pages(blocks.start * size..(last + 1) * size);
        if shape.is_shared {
            let labels = len - blocks.end * LabelCell::SIZE..len - blocks.start * LabelCell::SIZE;
            plan.needed |= pages(labels);
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes() -> impl Iterator<Item = Shape> {
        Class::all().flat_map(|class| [false, true].map(|is_shared| Shape { class, is_shared }))
    }

    #[test]
    fn the_parts_share_out_the_blocks() {
        for shape in shapes() {
            assert!(shape.capacity() <= MAX_BLOCKS && shape.class.span_len() <= 128 * PAGE);
            assert_eq!(shape.count(u16::MAX), shape.capacity());
            for part in 0..PARTS {
                assert!(shape.blocks(part..part + 1).all(|index| shape.part_of(index) == part));
            }
        }
    }

    #[test]
    fn a_page_is_needed_exactly_if_a_survivor_or_a_linked_block_uses_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for shape in shapes().flat_map(|shape| [shape; 8]) {
            let (size, len) = (shape.class.size(), shape.class.span_len());
            let survivors: Vec<_> =
                (0..random.usize(..5)).map(|_| random.usize(..shape.capacity())).collect();
            let mut free = BlockSet::new();
            (0..shape.capacity())
                .filter(|it| !survivors.contains(it))
                .for_each(|it| free.insert(it));
            let plan = plan(shape, 0, &free);

            let mut needed = 0u128;
            let mut need =
                |bytes: Range<usize>| bytes.step_by(4).for_each(|it| needed |= 1 << (it / PAGE));
            for index in 0..shape.capacity() {
                let part = shape.part_of(index);
                let is_linked = survivors.iter().any(|it| shape.part_of(*it) == part);
                assert_eq!(plan.unlinked >> part & 1 == 0, is_linked);
                if is_linked {
                    need(index * size..index * size + if free.contains(index) { 8 } else { size });
                }
                if is_linked && shape.is_shared {
                    need(len - (index + 1) * LabelCell::SIZE..len - index * LabelCell::SIZE);
                }
            }
            assert_eq!(plan.needed, needed, "{size} bytes, survivors {survivors:?}");
        }
    }
}

//! Size classes: steps of 8 bytes up to 64, then four to each doubling, up to 128 KiB.
//!
//! A size is first rounded up to its alignment. The class of that is a multiple of the alignment too,
//! so every block of a span, which starts on a slice, is aligned.

#![allow(unsafe_code)]

use super::label::Label;
use crate::heap::pages::SLICE;
use std::alloc::Layout;
use std::ops::Index;

const COUNT: usize = 52;
const MAX_SIZE: usize = 128 << 10;
/// Up to here a class comes from a table, and its spans are one slice.
const MAX_SMALL: usize = 8 << 10;

/// Always below `COUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Class(u8);

#[derive(Clone, Copy)]
struct Shape {
    size: u32,
    /// `offset * reciprocal >> 32` is `offset / size`, for the offset of a block.
    reciprocal: u32,
    /// Where a shared span's labels start, after its blocks.
    labels: u32,
    slices: u8,
}

static SHAPES: PerClass<Shape> = {
    let mut shapes = [Shape { size: 0, reciprocal: 0, labels: 0, slices: 0 }; COUNT];
    let mut index = 0;
    while index < COUNT {
        let size = if index < 8 { 8 * (index + 1) } else { (5 + index % 4) << (index / 4 + 2) };
        // The shortest span with four blocks, of which at most an eighth is left over.
        let mut len = SLICE;
        while len / size < 4 || len % size > len / 8 {
            len += SLICE;
        }
        shapes[index] = Shape {
            size: size as u32,
            reciprocal: (u32::MAX / size as u32) + 1,
            labels: (len / (size + Label::SIZE) * size) as u32,
            slices: (len / SLICE) as u8,
        };
        index += 1;
    }
    PerClass(shapes)
};

/// By the offset of the last byte. A coarser table would cost the fast path a shift.
static SMALL: [Class; MAX_SMALL] = {
    let mut table = [Class(0); MAX_SMALL];
    let mut index = 0;
    while index < table.len() {
        table[index] = Class::holding(index);
        index += 1;
    }
    table
};

/// The offset of the last byte, with the size rounded up to the alignment.
#[inline(always)]
fn last_byte(layout: Layout) -> usize {
    layout.size().wrapping_sub(1) | (layout.align() - 1)
}

impl Class {
    pub(super) const COUNT: usize = COUNT;

    const fn holding(last_byte: usize) -> Class {
        assert!(last_byte < MAX_SIZE);
        if last_byte < 64 {
            return Class((last_byte / 8) as u8);
        }
        let step = last_byte.ilog2() - 2;
        Class((4 * step as usize - 12 + (last_byte >> step)) as u8)
    }

    /// The class, if it is one of those up to 8 KiB.
    #[inline(always)]
    pub(crate) fn small(layout: Layout) -> Option<Class> {
        let last = last_byte(layout);
        if last < MAX_SMALL { Some(SMALL[last]) } else { None }
    }

    #[inline]
    pub(crate) fn of(layout: Layout) -> Option<Class> {
        let fits = last_byte(layout) < MAX_SIZE && layout.align() <= SLICE;
        Class::small(layout).or_else(|| fits.then(|| Class::holding(last_byte(layout))))
    }

    pub(super) fn all() -> impl Iterator<Item = Class> {
        (0..COUNT as u8).map(Class)
    }

    /// # Safety
    /// `bits` came from [`Class::bits`], or is zero.
    #[inline(always)]
    pub(super) unsafe fn from_bits(bits: u8) -> Class {
        Class(bits)
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u8 {
        self.0
    }

    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        SHAPES[self].size as usize
    }

    #[inline(always)]
    pub(crate) fn span_len(self) -> usize {
        usize::from(SHAPES[self].slices) * SLICE
    }

    #[inline(always)]
    pub(super) fn labels_offset(self) -> usize {
        SHAPES[self].labels as usize
    }

    /// How many blocks a span holds.
    #[inline]
    pub(super) fn capacity(self, shared: bool) -> usize {
        (if shared { SHAPES[self].labels } else { self.span_len() as u32 } / SHAPES[self].size)
            as usize
    }

    /// The index of the block that starts at `offset`.
    #[inline(always)]
    pub(super) fn block_index(self, offset: usize) -> usize {
        ((offset as u64 * u64::from(SHAPES[self].reciprocal)) >> 32) as usize
    }
}

/// One `T` for each class.
#[repr(transparent)]
pub(crate) struct PerClass<T>(pub [T; COUNT]);

impl<T> Index<Class> for PerClass<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, class: Class) -> &T {
        // SAFETY: every constructor of `Class` stays below `COUNT`.
        unsafe { self.0.get_unchecked(usize::from(class.0)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gets_the_smallest_class_that_is_aligned() {
        for align in (0..=16).map(|log| 1 << log) {
            for size in 1..=MAX_SIZE {
                let class = Class::of(Layout::from_size_align(size, align).unwrap()).unwrap();
                assert!(usize::from(class.0) < COUNT);
                assert!(
                    class.size() >= size && class.size().is_multiple_of(align),
                    "{size} at {align}"
                );
                assert!(class.0 == 0 || Class(class.0 - 1).size() < size.next_multiple_of(align));
            }
        }
        assert_eq!(Class::of(Layout::from_size_align(MAX_SIZE + 1, 1).unwrap()), None);
        assert_eq!(Class::of(Layout::from_size_align(1, 2 * SLICE).unwrap()), None);
    }

    #[test]
    fn blocks_and_labels_fit_their_span() {
        for class in Class::all() {
            assert_eq!(
                class.size() <= MAX_SMALL,
                class.size() <= MAX_SMALL && class.span_len() == SLICE
            );
            assert!(class.capacity(true) >= 3);
            assert!(class.labels_offset() + class.capacity(true) * Label::SIZE <= class.span_len());
            for index in 0..class.capacity(false) {
                assert_eq!(class.block_index(index * class.size()), index);
            }
        }
    }
}

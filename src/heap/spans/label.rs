//! Labels, which say whose a block is.
//!
//! A shared span of a small class has one for each block, in a row that runs downwards. Larger blocks
//! have theirs in the span's descriptor.
//!
//! Spans are aligned alike, so rows that all began at a span's end would compete for the same few sets
//! of the processor's cache, and frees in random order would nearly all miss. So a row begins some way
//! before the end, by a *colour* that follows from the span's address.

#![allow(unsafe_code)]

use crate::heap::pages::SLICE;
use crate::os::Solo;
use crate::tracker::{TagId, zeroable};

/// A block's tag, and whether the profiler sampled it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Label(u32);

impl Label {
    /// What the label of a free block says. It is zero, as a purged page is.
    pub(crate) const FREE: Label = Label(0);
    /// A hardened build gives this to a free block whose first word it has cleared.
    pub(crate) const CLEARED: Label = Label(Label::SAMPLED);
    const SAMPLED: u32 = 1 << 31;

    #[inline(always)]
    pub(crate) fn new(tag: TagId, sampled: bool) -> Label {
        Label(tag.bits() | if sampled { Label::SAMPLED } else { 0 })
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> TagId {
        TagId::from_bits(self.0 & !Label::SAMPLED)
    }

    #[inline(always)]
    pub(crate) fn is_in_use(self) -> bool {
        self.tag() != TagId::NONE
    }

    /// The tag, but for a sampled block an id that no tag has.
    #[inline(always)]
    pub(crate) fn tag_unless_sampled(self) -> TagId {
        TagId::from_bits(self.0)
    }

    #[inline(always)]
    pub(crate) fn is_sampled(self) -> bool {
        self.0 & Label::SAMPLED != 0
    }
}

/// Leads from a block in a span of one slice to its label, without a division.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Stride {
    /// Minus the number of blocks that would fit in the slice.
    factor: i32,
    /// A span's colour is its address, shifted by [`COLOUR_SHIFT`], under this mask.
    pub(super) colours: u32,
}

/// Neighbouring slices get colours that are 512 bytes apart.
const COLOUR_SHIFT: u32 = 7;

impl Stride {
    pub(super) const fn for_size(size: usize) -> Stride {
        // The rows of smaller blocks are long enough, and larger blocks are too dear to make room with.
        let colours =
            if 64 <= size && size <= 2048 { SLICE / 2 - (SLICE >> COLOUR_SHIFT) } else { 0 };
        Stride { factor: -((SLICE / size) as i32), colours: colours as u32 }
    }

    /// Where the row of the span at `address` begins.
    #[inline(always)]
    pub(super) fn row_end(self, address: usize) -> usize {
        self.row_last(address) + 1
    }

    #[inline(always)]
    fn row_last(self, address: usize) -> usize {
        (address | (SLICE - 1)) - (address >> COLOUR_SHIFT & self.colours as usize)
    }

    /// Minus the index of the block at `address`.
    ///
    /// The offset times `SLICE / size` would be `index` slices, but for the rounding of that quotient.
    /// That loses less than one slice, which the shift makes up for, since it rounds a negative down.
    #[inline(always)]
    pub(super) fn minus_index(self, address: usize) -> isize {
        ((address % SLICE) as isize * self.factor as isize) >> SLICE.ilog2()
    }
}

/// Holds a [`Label`]. Whoever holds the block writes it, and `lookup` and `resident` may read it.
#[repr(transparent)]
pub(crate) struct LabelCell(Solo<u32>);

zeroable!(LabelCell { 0 });

impl LabelCell {
    pub(super) const SIZE: usize = size_of::<LabelCell>();

    /// Frees the first `count` labels of the row that begins at `end`.
    ///
    /// # Safety
    /// The span has so many, and no other thread uses them.
    pub(super) unsafe fn clear(end: usize, count: usize) {
        let lowest = std::ptr::with_exposed_provenance_mut::<u32>(end - count * LabelCell::SIZE);
        // SAFETY: those cells are aligned and this thread's, and zero is `Label::FREE`.
        unsafe { lowest.write_bytes(0, count) }
    }

    /// The label of a block in a span of one slice.
    ///
    /// # Safety
    /// A block starts at `address` in a shared span of one slice, whose class has `stride`, and the
    /// span does not end while the label is used.
    #[inline(always)]
    pub(crate) unsafe fn in_slice<'a>(address: usize, stride: Stride) -> &'a LabelCell {
        let last = std::ptr::with_exposed_provenance::<u8>(stride.row_last(address));
        // SAFETY: the span hands out no block where the row is, and its cells are aligned.
        unsafe {
            &*last.sub(LabelCell::SIZE - 1).cast::<LabelCell>().offset(stride.minus_index(address))
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Label {
        Label(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn set(&self, label: Label) {
        self.0.set(label.0);
    }
}

crate::tracker::layout! {
    .with(Key::LabelTagBits, !Label::SAMPLED as usize)
    .with(Key::ColourShift, COLOUR_SHIFT as usize)
}

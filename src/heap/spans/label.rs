//! Labels, which say whose a block is. A shared span has one for each block, from its end down.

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
    const SAMPLED: u32 = 1 << 31;

    #[inline(always)]
    pub(crate) fn new(tag: TagId, sampled: bool) -> Label {
        Label(tag.bits() | if sampled { Label::SAMPLED } else { 0 })
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> TagId {
        TagId::from_bits(self.0 & !Label::SAMPLED)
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
pub(crate) struct Stride(i32);

impl Stride {
    pub(super) const fn for_size(size: usize) -> Stride {
        Stride(-((SLICE / size) as i32))
    }

    /// The product is `index` slices below zero, plus `index × (SLICE % size)`, which is less than one.
    #[inline(always)]
    pub(super) fn minus_index(self, address: usize) -> isize {
        ((address % SLICE) as isize * self.0 as isize) >> SLICE.ilog2()
    }
}

/// Holds a [`Label`]. Whoever holds the block writes it, and `lookup` and `resident` may read it.
#[repr(transparent)]
pub(crate) struct LabelCell(Solo<u32>);

zeroable!(LabelCell { 0 });

impl LabelCell {
    pub(super) const SIZE: usize = size_of::<LabelCell>();

    /// The label of block `index` of the shared span that ends at `end`.
    ///
    /// # Safety
    /// The span has such a block, and does not end while the label is used.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(end: usize, index: usize) -> &'a LabelCell {
        // SAFETY: a shared span's capacity leaves an aligned cell for each block, and any bits are valid.
        unsafe { &*std::ptr::with_exposed_provenance(end - (index + 1) * LabelCell::SIZE) }
    }

    /// Like `of`, in a span of one slice.
    ///
    /// # Safety
    /// A block starts at `address` in a shared span of one slice, whose class has `stride`, and the
    /// span does not end while the label is used.
    #[inline(always)]
    pub(crate) unsafe fn in_slice<'a>(address: usize, stride: Stride) -> &'a LabelCell {
        let last = std::ptr::with_exposed_provenance::<u8>(address | (SLICE - 1));
        // SAFETY: this is the cell that `of` gives, since the span ends with the slice.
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

    /// The descriptor of a shared span has no label, and keeps its stride in the place of one.
    pub(super) fn set_stride(&self, stride: Stride) {
        self.0.set(stride.0 as u32);
    }

    #[inline(always)]
    pub(super) fn stride(&self) -> Stride {
        Stride(self.0.get() as i32)
    }
}

crate::tracker::layout! {
    .with(Key::LabelTagMask, !Label::SAMPLED as usize)
}

//! The side table that says whose each block of a shared span is. It runs from the span's end down.

#![allow(unsafe_code)]

use super::{Class, Span};
use crate::heap::pages::SLICE;
use crate::os::{self, Solo};
use crate::tracker::{Tag, TagId};

/// A block's tag, and whether the profiler sampled it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner(u32);

impl Owner {
    /// What the label of a free block says.
    pub(crate) const NOBODY: Owner = Owner(0);
    const SAMPLED: u32 = 1 << 31;

    #[inline(always)]
    pub(crate) fn new(tag: TagId, sampled: bool) -> Owner {
        Owner(tag.bits() | if sampled { Owner::SAMPLED } else { 0 })
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> TagId {
        TagId::from_bits(self.0 & !Owner::SAMPLED)
    }

    /// The tag, but for a sampled block an id that no tag has.
    #[inline(always)]
    pub(super) fn as_id(self) -> TagId {
        TagId::from_bits(self.0)
    }

    #[inline(always)]
    pub(crate) fn is_sampled(self) -> bool {
        self.0 & Owner::SAMPLED != 0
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
    fn minus_index(self, address: usize) -> isize {
        ((address % SLICE) as isize * self.0 as isize) >> SLICE.ilog2()
    }
}

/// Holds an [`Owner`]. Whoever holds the block writes it; `lookup` and `resident` may read it.
#[repr(transparent)]
pub(crate) struct Label(Solo<u32>);

impl Label {
    pub(super) const SIZE: usize = size_of::<Label>();

    /// # Safety
    /// A shared span of `class` starts at `base` for as long as the label is used, and has a block
    /// at `address`.
    #[inline(always)]
    pub(crate) unsafe fn of<'a>(base: usize, class: Class, address: usize) -> &'a Label {
        let label = base + class.span_len() - (class.block_index(address - base) + 1) * Label::SIZE;
        // SAFETY: the span keeps that aligned place for this block's label, and any bits are valid.
        unsafe { &*std::ptr::with_exposed_provenance(label) }
    }

    /// Like `of`, in a span of one slice.
    ///
    /// # Safety
    /// A shared span of one slice, whose class has `stride`, has a block at `address` for as long as
    /// the label is used.
    #[inline(always)]
    pub(crate) unsafe fn in_slice<'a>(address: usize, stride: Stride) -> &'a Label {
        let last = std::ptr::with_exposed_provenance::<u8>(address | (SLICE - 1));
        // SAFETY: as in `of`, since this is the same place.
        unsafe { &*last.sub(Label::SIZE - 1).cast::<Label>().offset(stride.minus_index(address)) }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Owner {
        Owner(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn set(&self, owner: Owner) {
        self.0.set(owner.0);
    }

    /// A shared span has no owner, and keeps its stride in the place of one.
    pub(super) fn set_stride(&self, stride: Stride) {
        self.0.set(stride.0 as u32);
    }

    #[inline(always)]
    pub(super) fn stride(&self) -> Stride {
        Stride(self.0.get() as i32)
    }
}

/// Aborts unless `next`, which the free block at `address` points at, is another free block there.
pub(super) fn check_link(address: usize, next: usize) {
    let Some(span) = Span::find(address).filter(|_| next != 0) else { return };
    // SAFETY: the span holds a block of the caller's list, so it stays.
    let label = unsafe { span.label_at(next) };
    if next == address || label.is_none_or(|(start, it)| start != next || it.get() != Owner::NOBODY)
    {
        let size = span.class().size();
        // A free block has no tag, and whoever overran it is likely its neighbour. The neighbour may be
        // freed meanwhile, which can only make the name wrong.
        let before = (span.base()..address).step_by(size).rev();
        let around = before.chain((address..span.extent().end).step_by(size));
        // SAFETY: as above.
        let mut owners = around.filter_map(|block| Some(unsafe { span.label_at(block) }?.1.get()));
        let nearest = owners.find(|owner| *owner != Owner::NOBODY).unwrap_or(Owner::NOBODY);
        let tag = Tag::of(nearest.tag());
        os::die(format_args!(
            "corrupted free list: the free {size}-byte block at {address:#x} was written to (nearest block's tag: `{tag}`)"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stride_gives_the_index_of_every_block() {
        for class in Class::all().filter(|class| class.is_small()) {
            for index in 0..class.capacity(true) {
                let address = 7 * SLICE + index * class.size();
                assert_eq!(class.stride().minus_index(address), -(index as isize));
            }
        }
    }
}

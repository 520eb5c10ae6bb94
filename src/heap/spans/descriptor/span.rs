//! What any thread may read of a span. Unless it holds a block of the span, or the lock of the span's
//! heap, the answer may be out of date at once.

use super::{BULKY, Descriptor, SHARED};
use crate::heap::pages::{SLICE, page_map};
use crate::heap::spans::holes::{self, Shape};
use crate::heap::spans::label::Stride;
use crate::heap::spans::{Class, LabelCell, Role};
use crate::os::{Extent, Solo};

/// Added to the class while the span's blocks come straight from fresh pages, and none has come back
/// through its lists. A kept block has not.
pub(super) const PRISTINE: u8 = 1 << 7;

/// The descriptor of a span's first slice.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Span(pub(super) &'static Descriptor);

/// The addresses of the heap and the account that a span belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub heap: usize,
    pub account: usize,
}

impl From<&'static Descriptor> for Span {
    #[inline(always)]
    fn from(descriptor: &'static Descriptor) -> Span {
        Span(descriptor)
    }
}

impl Span {
    pub(crate) fn descriptor(self) -> &'static Descriptor {
        self.0
    }

    /// A short name for the span, which is never zero.
    pub(in crate::heap::spans) fn number(self) -> u32 {
        self.0.start.get()
    }

    #[inline]
    pub(in crate::heap::spans) fn numbered(number: u32) -> Option<Span> {
        if number == 0 { None } else { page_map::find(number as usize * SLICE).map(Span) }
    }

    pub(in crate::heap::spans) fn links(self, chain: usize) -> &'static [Solo<u32>; 2] {
        &self.0.links[chain]
    }

    /// The address of its heap, or zero once it has ended.
    #[inline(always)]
    pub(crate) fn heap(self) -> usize {
        // Pairs with `LockedSpan::assign`: the heap is set up, and so is a span that came from another.
        self.0.heap.acquire() & !(SHARED | BULKY)
    }

    /// The address of its account, or zero once it has ended.
    #[inline(always)]
    pub(crate) fn account(self) -> usize {
        self.0.account.get()
    }

    #[inline(always)]
    pub(crate) fn is_shared(self) -> bool {
        self.0.heap.get() & SHARED != 0
    }

    #[inline(always)]
    pub(crate) fn class(self) -> Class {
        Class::from_bits(self.0.class.get() & !PRISTINE)
    }

    #[inline(always)]
    pub(super) fn shape(self) -> Shape {
        Shape { class: self.class(), is_shared: self.is_shared() }
    }

    #[inline(always)]
    pub(super) fn base(self) -> usize {
        self.number() as usize * SLICE
    }

    #[inline(always)]
    pub(crate) fn extent(self) -> Extent {
        Extent::at(self.base(), self.class().span_len())
    }

    #[inline]
    pub(crate) fn role(self) -> Role {
        self.0.role()
    }

    /// The epoch in which it took its role.
    pub(crate) fn since(self) -> u8 {
        self.0.since.get()
    }

    /// The bytes that were purged around its survivors, and must be committed before it is current.
    pub(crate) fn purged_bytes(self) -> usize {
        usize::from(self.0.purged_pages.get()) * holes::PAGE
    }

    /// The label of all the blocks of a dedicated span.
    #[inline(always)]
    pub(crate) fn label(self) -> &'static LabelCell {
        &self.0.label
    }

    /// For a shared span of a small class.
    #[inline(always)]
    pub(crate) fn stride(self) -> Stride {
        self.0.label.stride()
    }

    /// The index of the block that holds `address`, if that block is linked or in use.
    pub(crate) fn linked_block(self, address: usize) -> Option<usize> {
        let shape = self.shape();
        let index = address.checked_sub(self.base())? / shape.class.size();
        // Pairs with `OwnSpan::link_part`: the labels of a linked part are initialised.
        let is_linked = |index: &usize| self.0.unlinked.acquire() >> shape.part_of(*index) & 1 == 0;
        Some(index).filter(|index| *index < shape.capacity()).filter(is_linked)
    }

    /// The addresses of block `index`.
    pub(crate) fn block(self, index: usize) -> Extent {
        Extent::at(self.base() + index * self.class().size(), self.class().size())
    }
}

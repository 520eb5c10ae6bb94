//! What a hardened build asks of a span about addresses that it does not trust. All its spans are shared.

#![allow(unsafe_code)]

use super::span::PRISTINE;
use super::{Content, Descriptor, Span};
use crate::heap::pages::SLICE;
use crate::heap::spans::holes::PARTS;
use crate::heap::spans::{Class, FreeBlock, Label, LabelCell};
use crate::os;
use crate::tracker::Tag;

impl Descriptor {
    /// Whether a block of the small `class` that is in use starts at `address`.
    ///
    /// # Safety
    /// The address is in this slice. If there is a span here, it does not end meanwhile.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn has_in_use(
        &'static self,
        class: Class,
        address: usize,
    ) -> bool {
        let Some(span) = self.small_shared() else { return false };
        self.class.get() & !PRISTINE == class.bits()
            // SAFETY: the span is shared, of that class and one slice long, and the address is in it.
            && unsafe { span.has_in_slice(class, address, |label| label != Label::FREE) }
    }

    /// Like [`Span::check_link`], and for a small class without a call.
    ///
    /// # Safety
    /// The block starts in this slice, and was just taken from a free list.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn check_link(&'static self, block: &FreeBlock) {
        let (address, next) = (block.address(), block.next());
        if next == 0 {
            return;
        }
        // SAFETY: the conditions are the same.
        let Some(span) = self.small_shared() else { return unsafe { check_bulky_link(address) } };
        // SAFETY: the span is shared, and the block keeps it from ending, so its class is a valid one.
        // It is one slice long, and the first test puts `next` in that slice.
        unsafe {
            let class = Class::from_valid_bits(self.class.get() & !PRISTINE);
            let is_neighbour = (1..SLICE).contains(&(address ^ next));
            if !is_neighbour || !span.has_in_slice(class, next, |label| label == Label::FREE) {
                span.report_link(address);
            }
        }
    }
}

/// # Safety
/// A block of a span starts at `address`, which this thread has just taken from a free list.
#[cold]
#[inline(never)]
unsafe extern "C" fn check_bulky_link(address: usize) {
    if let Content::Shared(span) = Content::at(address) {
        // SAFETY: the block is this thread's, is only read, and keeps its shared span from ending.
        unsafe { span.check_link(&FreeBlock::at(address)) };
    }
}

impl Span {
    /// Aborts unless `block`, which was just taken from one of the span's lists, was the last on it or
    /// points at another of the span's free blocks.
    ///
    /// # Safety
    /// The span is shared, and does not end meanwhile.
    pub(super) unsafe fn check_link(self, block: &FreeBlock) {
        let (address, next) = (block.address(), block.next());
        // SAFETY: the conditions are the same.
        unsafe {
            if next != 0 && (next == address || self.label_if_block(next) != Some(Label::FREE)) {
                self.report_link(address);
            }
        }
    }

    /// The label of the block that starts at `address`, if one does that is linked or in use.
    ///
    /// # Safety
    /// As for `check_link`.
    unsafe fn label_if_block(self, address: usize) -> Option<Label> {
        let block = self.block(self.linked_block(address)?);
        // SAFETY: a block starts there.
        (block.start == address).then(|| unsafe { self.label_at(address) }.get())
    }

    /// Whether `label_if_block` would give a label that `suits`. It needs no division.
    ///
    /// # Safety
    /// Moreover the span is one slice of `class`, and the address is in it.
    #[inline(always)]
    unsafe fn has_in_slice(self, class: Class, address: usize, suits: fn(Label) -> bool) -> bool {
        let offset = address % SLICE;
        let (is_start, index) = class.shared_block_at(offset);
        is_start
            // Pairs with `OwnSpan::link_part`: the labels of a linked part are initialised.
            && self.0.unlinked.acquire() >> (offset / (SLICE / PARTS)) & 1 == 0
            // SAFETY: the index is below the capacity of this shared span, which ends with the slice.
            && suits(unsafe { LabelCell::of((address | (SLICE - 1)) + 1, index) }.get())
    }

    /// # Safety
    /// As for `check_link`.
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn report_link(self, address: usize) -> ! {
        // A free block has no tag, and whoever overran it is likely its neighbour. The neighbour may be
        // freed meanwhile, which can only make the name wrong.
        let size = self.class().size();
        let before = (self.base()..address).step_by(size).rev();
        let blocks = before.chain((address..self.extent().end).step_by(size));
        // SAFETY: the conditions are the same.
        let mut labels = blocks.filter_map(|it| unsafe { self.label_if_block(it) });
        let tag = Tag::of(labels.find(|label| *label != Label::FREE).unwrap_or(Label::FREE).tag());
        os::die(format_args!(
            "corrupted free list: the free {size}-byte block at {address:#x} was written to (nearest block's tag: `{tag}`)"
        ));
    }
}

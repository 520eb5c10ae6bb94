//! What a hardened build asks of a span about addresses that it does not trust. All its spans are shared.

#![allow(unsafe_code)]

use super::{Descriptor, FOLLOWER, Span};
use crate::heap::spans::holes::PARTS;
use crate::heap::spans::{Class, FreeBlock, Label, LabelCell};
use crate::os;
use crate::tracker::Tag;

impl Descriptor {
    /// The span that the slice is a part of, for a caller that holds one of its blocks.
    #[inline(always)]
    pub(in crate::heap::spans) fn span(&'static self) -> Span {
        Span(if self.state.get() == FOLLOWER { self.leader().0 } else { self })
    }
}

impl Span {
    /// The label of the block that starts at `address`, if one does that is linked or in use.
    ///
    /// # Safety
    /// The span is a shared one of `class`, and does not end meanwhile.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn label_if_block(
        self,
        class: Class,
        address: usize,
    ) -> Option<Label> {
        let (base, len) = (self.base(), class.span_len());
        let offset = address.wrapping_sub(base);
        // The index is right if a block starts there, and no index passes the test if none does.
        let index = class.block_index(offset as u32 as usize);
        if index * class.size() != offset || index >= class.capacity(true) {
            return None;
        }
        // Pairs with `OwnSpan::link_part`: the labels of a linked part are initialised.
        let unlinked = self.0.unlinked.acquire();
        if unlinked != 0 && unlinked >> ((offset * PARTS) as u32).checked_div(len as u32)? & 1 == 1
        {
            return None;
        }
        // SAFETY: the index is below the capacity of this shared span.
        Some(unsafe { LabelCell::of(base + len, index) }.get())
    }

    /// Aborts unless `block`, which was on one of the span's lists, was the last on it or points at
    /// another of the span's free blocks.
    ///
    /// # Safety
    /// The build is hardened, and the span does not end meanwhile.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn check_link(self, block: &FreeBlock) {
        let (address, next) = (block.address(), block.next());
        // SAFETY: every span of a hardened build is shared, and this one does not end.
        unsafe {
            let is_free = || self.label_if_block(self.class(), next) == Some(Label::FREE);
            if next != 0 && (next == address || !is_free()) {
                self.report_link(address);
            }
        }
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
        // SAFETY: as in `check_link`.
        let mut labels = blocks.filter_map(|it| unsafe { self.label_if_block(self.class(), it) });
        let tag = Tag::of(labels.find(|label| *label != Label::FREE).unwrap_or(Label::FREE).tag());
        os::die(format_args!(
            "corrupted free list: the free {size}-byte block at {address:#x} was written to (nearest block's tag: `{tag}`)"
        ));
    }
}

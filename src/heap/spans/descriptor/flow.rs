//! How blocks leave a span and come back, from its heap's thread and from others.
//!
//! The heap's thread frees onto `local` and lowers `used`. Others push onto `remote` and raise its
//! *level*, which starts at a threshold that depends on the span's role:
//!
//! ```text
//! used      = BIAS + capacity − blocks on `local`
//! threshold = BIAS + unlinked blocks + the fewest blocks in use that keep the role, or zero for any
//! level     = threshold + blocks on `remote`
//! ```
//!
//! So `used < level` tells either kind of freer that the span is *due* for another role. The freer
//! then takes the heap's lock and looks again. If two freers race and both miss it, the next free
//! finds it, or decay does.
//!
//! While `used` has the flag [`KEEPING`], the heap's thread keeps what it frees in a bin if it can.
//! The flag is the sign bit, so the fast path's one comparison finds that case too. A class that churns
//! has it on all of its spans, and one that drains soon on none, so the processor can predict that branch.

#![allow(unsafe_code)]

use super::span::PRISTINE;
use super::{Descriptor, Span};
use crate::heap::spans::{Class, FreeBlock, LabelCell};
use crate::os::atomic::Ordering::{AcqRel, Relaxed};
use crate::os::{self, require};

/// Keeps `used` above any level while the threshold is zero.
pub(super) const BIAS: u16 = 1 << 14;

/// Added to `used` of a span that has run out of blocks and of its successor, until frees drain them.
pub(super) const KEEPING: u16 = 1 << 15;

/// From the low bits up: 16 of level, 16 of threshold, and the first block's offset plus one.
#[derive(Clone, Copy)]
pub(super) struct Remote(pub u64);

impl Remote {
    #[inline(always)]
    pub(super) fn level(self) -> u16 {
        self.0 as u16
    }

    pub(super) fn threshold(self) -> u16 {
        (self.0 >> 16) as u16
    }

    pub(super) fn blocks(self) -> u16 {
        self.level().wrapping_sub(self.threshold())
    }

    /// The address of the first block, or zero.
    #[inline(always)]
    pub(super) fn first(self, base: usize) -> usize {
        match (self.0 >> 32) as usize {
            0 => 0,
            head => base + head - 1,
        }
    }

    #[inline(always)]
    fn pushed(self, offset: usize) -> Remote {
        Remote((offset as u64 + 1) << 32 | u64::from((self.0 as u32).wrapping_add(1)))
    }
}

impl Span {
    /// Frees a block without a lock, and says whether the span may be due.
    ///
    /// # Safety
    /// The block is this span's.
    #[inline(always)]
    pub(crate) unsafe fn free_remote(self, block: FreeBlock) -> bool {
        let base = self.base();
        let mut old = Remote(self.0.remote.load(Relaxed));
        loop {
            block.link(old.first(base));
            let new = old.pushed(block.address() - base);
            // `Release` pairs with `take_remote` and `in_use`, after which the block's memory is used.
            // `Acquire` pairs with `set_role`, so that `used` is no older than the threshold.
            match self.0.remote.compare_exchange_weak(old.0, new.0, AcqRel, Relaxed) {
                // The span may be gone by now. Then this is noise, which `is_due` filters out.
                Ok(_) => return self.0.used.get() & !KEEPING < new.level(),
                Err(now) => old = Remote(now),
            }
        }
    }

    /// The label of the block at `address` in this shared span.
    ///
    /// # Safety
    /// A block starts there, and the span does not end while the label is used.
    #[inline(always)]
    pub(crate) unsafe fn label_at<'a>(self, address: usize) -> &'a LabelCell {
        let index = self.class().block_index(address - self.base());
        // SAFETY: `block_index` is exact for the start of a block, so the span has block `index`.
        unsafe { LabelCell::of(self.extent().end, index) }
    }

    /// Like `class`, in fewer steps.
    ///
    /// # Safety
    /// The span has not ended.
    #[inline(always)]
    pub(crate) unsafe fn class_unchecked(self) -> Class {
        // SAFETY: `open` wrote a class's bits, and only the flag has changed since.
        unsafe { Class::from_valid_bits(self.0.class.get() & !PRISTINE) }
    }

    /// Whether the span is not keeping, and one more free would not make it due. A hint only.
    #[inline(always)]
    pub(crate) fn is_calm(self) -> bool {
        let (descriptor, used) = (self.0, self.0.used.get());
        require!(used > descriptor: Descriptor.remote, { return false });
        true
    }

    #[inline(always)]
    pub(crate) fn is_keeping(self) -> bool {
        self.0.used.get() & KEEPING != 0
    }

    /// The span may be gone. Then this is noise, which `is_due` filters out.
    #[inline(always)]
    pub(crate) fn may_be_due(self) -> bool {
        self.0.used.get() & !KEEPING < Remote(self.0.remote.load(Relaxed)).level()
    }
}

#[cold]
pub(super) fn corrupt(span: Span) -> ! {
    os::die(format_args!("the span at {:#x} is corrupt: was a block freed twice?", span.base()))
}

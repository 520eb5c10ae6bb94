//! The descriptor of a large or huge block: that of the slice in which it starts.
//!
//! Such a block is at least a slice long, so no other starts in the same slice.

use super::{Descriptor, FREE, HUGE, LARGE};
use crate::heap::pages::{Cohort, SLICE, page_map};
use crate::heap::spans::LabelCell;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{self, Extent};

/// `used` is the block's offset in the slice, `remote` its length, and `class` its [`Cohort`]. Whoever
/// holds the block writes them, and whatever hands the block over orders that.
#[derive(Clone, Copy)]
pub(crate) struct Single(pub(super) &'static Descriptor);

impl Single {
    pub(in crate::heap::spans) fn open(extent: Extent, is_huge: bool, cohort: Cohort) -> Single {
        let found = page_map::find::<Descriptor>(extent.start).filter(|_| extent.len() >= SLICE);
        let Some(descriptor) = found else {
            os::die(format_args!("internal error: a block has no descriptor of its own"));
        };
        descriptor.start.set((extent.start / SLICE) as u32);
        descriptor.used.set((extent.start % SLICE) as u16);
        descriptor.remote.store(extent.len() as u64, Relaxed);
        descriptor.class.set(cohort.bits());
        descriptor.set_state(if is_huge { HUGE } else { LARGE });
        Single(descriptor)
    }

    pub(in crate::heap::spans) fn close(self) {
        self.0.set_state(FREE);
    }

    pub(crate) fn extent(self) -> Extent {
        let start = self.0.start.get() as usize * SLICE + usize::from(self.0.used.get());
        // A reader that holds no block may see a span's word here, which must not overflow.
        Extent::at(start, self.0.remote.load(Relaxed) as usize % (1 << os::ADDRESS_BITS))
    }

    pub(crate) fn cohort(self) -> Cohort {
        Cohort::from_bits(self.0.class.get())
    }

    pub(crate) fn label(self) -> &'static LabelCell {
        &self.0.label
    }
}

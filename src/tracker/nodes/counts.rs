//! The figures that are kept for a tag, and those that are shown for it.

use crate::tracker::cells::zeroable;
use std::ops::{AddAssign, Neg};

/// The memory of a tag, or of the process. docs/reports.md says how exact each figure is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Usage {
    /// Heap bytes allocated and not yet freed, in the sizes that were asked for.
    pub live_bytes: u64,
    /// Heap blocks allocated and not yet freed.
    pub live_blocks: u64,
    /// The most that `live_bytes` has been.
    pub peak_live_bytes: u64,
    /// Heap bytes ever allocated. A realloc adds its whole new size.
    pub allocated_bytes: u64,
    /// Heap blocks ever allocated. A realloc adds one.
    pub allocations: u64,
    /// Address space: the tag's heap pages and its mappings.
    pub reserved_bytes: u64,
    /// The part of `reserved_bytes` that may be resident.
    pub committed_bytes: u64,
    /// The most that `committed_bytes` has been.
    pub peak_committed_bytes: u64,
    /// The part of `reserved_bytes` that came through [`vm`](crate::vm).
    pub mapped_reserved_bytes: u64,
    /// The part of `committed_bytes` that came through [`vm`](crate::vm).
    pub mapped_committed_bytes: u64,
    /// Bytes declared with [`Tag::charge`](crate::Tag::charge).
    pub external_bytes: u64,
    /// Live, mapped committed and external bytes together: what budgets limit.
    pub charged_bytes: u64,
    /// The most that `charged_bytes` has been.
    pub peak_charged_bytes: u64,
}

impl Usage {
    /// Adds every figure of `other` but its peaks.
    pub(crate) fn include(&mut self, other: &Usage) {
        macro_rules! sum {
            ($($field:ident)*) => {$(self.$field = self.$field.saturating_add(other.$field);)*};
        }
        sum!(live_bytes live_blocks allocated_bytes allocations reserved_bytes committed_bytes);
        sum!(mapped_reserved_bytes mapped_committed_bytes external_bytes charged_bytes);
    }

    /// Raises each peak to that of `other`, and to the current figure.
    pub(crate) fn raise_peaks(&mut self, other: &Usage) {
        let raise = |peak: &mut u64, other: u64, now: u64| *peak = other.max(now).max(*peak);
        raise(&mut self.peak_live_bytes, other.peak_live_bytes, self.live_bytes);
        raise(&mut self.peak_committed_bytes, other.peak_committed_bytes, self.committed_bytes);
        raise(&mut self.peak_charged_bytes, other.peak_charged_bytes, self.charged_bytes);
    }
}

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// A tag's own figures, or a change to them. Arithmetic wraps, so a change may be negative.
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub(crate) struct Counts {$($(#[$doc])* pub $field: u64,)*}

        impl Counts {
            pub(crate) const ZERO: Counts = Counts {$($field: 0,)*};
        }

        impl AddAssign<&Counts> for Counts {
            fn add_assign(&mut self, other: &Counts) {
                $(self.$field = self.$field.wrapping_add(other.$field);)*
            }
        }

        impl Neg for Counts {
            type Output = Counts;

            fn neg(self) -> Counts {
                Counts {$($field: self.$field.wrapping_neg(),)*}
            }
        }

        /// [`Counts`] in metadata, written under a lock.
        pub(crate) struct CountsCell {$($field: crate::os::Solo<u64>,)*}

        zeroable!(CountsCell {$($field,)*});

        impl CountsCell {
            pub(crate) const fn new() -> CountsCell {
                CountsCell {$($field: crate::os::Solo::<u64>::new(0),)*}
            }

            pub(crate) fn get(&self) -> Counts {
                Counts {$($field: self.$field.get(),)*}
            }

            #[inline]
            pub(crate) fn add(&self, change: &Counts) {
                $(self.$field.add(change.$field);)*
            }
        }
    };
}

counts! {
    allocated_bytes,
    allocations,
    freed_bytes,
    frees,
    /// Committed bytes of the arenas that count for this tag in place of `nmt/heap`.
    lent,
    /// The allocator's own mappings: arenas, metadata and huge blocks.
    own_reserved,
    own_committed,
    /// Regions and recorded mappings.
    mapped_reserved,
    mapped_committed,
    external,
}

/// The two parts of [`Counts`] that a census reads one after the other.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Freed,
    /// Everything else.
    Held,
}

impl Counts {
    pub(crate) fn side(self, side: Side) -> Counts {
        match side {
            Side::Freed => {
                Counts { freed_bytes: self.freed_bytes, frees: self.frees, ..Counts::ZERO }
            }
            Side::Held => Counts { freed_bytes: 0, frees: 0, ..self },
        }
    }

    pub(crate) fn lent(bytes: usize) -> Counts {
        Counts { lent: bytes as u64, ..Counts::ZERO }
    }

    pub(crate) fn live_bytes(&self) -> u64 {
        self.allocated_bytes.wrapping_sub(self.freed_bytes)
    }

    /// Splits them into the cumulative counts, with nothing live, and what is still held.
    ///
    /// The second part has the held blocks as negative frees. So they raise the live figures of the
    /// tag that gets them, and leave its cumulative ones alone.
    pub(crate) fn split_off_survivors(self) -> (Counts, Counts) {
        let (bytes, blocks) = (self.allocated_bytes, self.allocations);
        let history = Counts {
            allocated_bytes: bytes,
            allocations: blocks,
            freed_bytes: bytes,
            frees: blocks,
            ..Counts::ZERO
        };
        let mut survivors = self;
        survivors += &-history;
        (history, survivors)
    }

    /// The sum of the live blocks and the reserved bytes. It means nothing, except that it is zero
    /// exactly when no block, span or range carries the tag's id.
    pub(crate) fn weight(&self) -> u64 {
        let blocks = self.allocations.wrapping_sub(self.frees);
        [self.lent, self.own_reserved, self.mapped_reserved]
            .into_iter()
            .fold(blocks, u64::wrapping_add)
    }

    /// What is shown, without peaks.
    pub(crate) fn usage(&self) -> Usage {
        let live_bytes = not_negative(self.live_bytes());
        let lent = not_negative(self.lent);
        let sum = |parts: [u64; 3]| parts.into_iter().fold(0, u64::saturating_add);
        Usage {
            live_bytes,
            live_blocks: not_negative(self.allocations.wrapping_sub(self.frees)),
            allocated_bytes: self.allocated_bytes,
            allocations: self.allocations,
            reserved_bytes: sum([lent, self.own_reserved, self.mapped_reserved]),
            committed_bytes: sum([lent, self.own_committed, self.mapped_committed]),
            mapped_reserved_bytes: self.mapped_reserved,
            mapped_committed_bytes: self.mapped_committed,
            external_bytes: self.external,
            charged_bytes: sum([live_bytes, self.external, self.mapped_committed]),
            ..Usage::default()
        }
    }
}

/// `sum`, or zero if it has wrapped below that, as it does when a free is counted before its
/// allocation.
pub(crate) fn not_negative(sum: u64) -> u64 {
    (sum as i64).max(0) as u64
}

crate::tracker::cells::layout! {
    .with(Key::CountsAllocatedBytes, offset_of!(CountsCell, allocated_bytes))
    .with(Key::CountsAllocations, offset_of!(CountsCell, allocations))
    .with(Key::CountsFreedBytes, offset_of!(CountsCell, freed_bytes))
    .with(Key::CountsFrees, offset_of!(CountsCell, frees))
    .with(Key::CountsLent, offset_of!(CountsCell, lent))
    .with(Key::CountsOwnReserved, offset_of!(CountsCell, own_reserved))
    .with(Key::CountsOwnCommitted, offset_of!(CountsCell, own_committed))
    .with(Key::CountsMappedReserved, offset_of!(CountsCell, mapped_reserved))
    .with(Key::CountsMappedCommitted, offset_of!(CountsCell, mapped_committed))
    .with(Key::CountsExternal, offset_of!(CountsCell, external))
}

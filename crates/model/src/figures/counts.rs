//! The figures that are kept for a tag.

use std::ops::{AddAssign, Neg};

use super::usage::Usage;
use crate::layout::Key;

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident: $key:ident,)*) => {
        /// A tag's own figures, or a change to them. Arithmetic wraps, so a change may be negative.
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct Counts {$($(#[$doc])* pub $field: u64,)*}

        impl Counts {
            pub const ZERO: Counts = Counts {$($field: 0,)*};

            pub fn by_key(read: impl Fn(Key) -> u64) -> Counts {
                Counts {$($field: read(Key::$key),)*}
            }
        }

        impl AddAssign<&Counts> for Counts {
            #[inline]
            fn add_assign(&mut self, other: &Counts) {
                $(self.$field = self.$field.wrapping_add(other.$field);)*
            }
        }

        impl Neg for Counts {
            type Output = Counts;

            #[inline]
            fn neg(self) -> Counts {
                Counts {$($field: self.$field.wrapping_neg(),)*}
            }
        }
    };
}

/// Gives the macro `$make` each count with its key in the layout.
#[macro_export]
macro_rules! with_counts {
    ($make:ident) => {
        $make! {
            allocated_bytes: CountsAllocatedBytes,
            allocations: CountsAllocations,
            freed_bytes: CountsFreedBytes,
            frees: CountsFrees,
            /// Committed bytes of the arenas that count for this tag in place of `nmt/heap`.
            lent: CountsLent,
            /// The allocator's own mappings: arenas, metadata and huge blocks.
            own_reserved: CountsOwnReserved,
            own_committed: CountsOwnCommitted,
            /// Regions and recorded mappings.
            mapped_reserved: CountsMappedReserved,
            mapped_committed: CountsMappedCommitted,
            external: CountsExternal,
        }
    };
}

with_counts!(counts);

/// The two parts of [`Counts`] that a census reads one after the other.
#[derive(Clone, Copy)]
pub enum Side {
    Freed,
    /// Everything else.
    Held,
}

impl Counts {
    #[inline]
    pub fn side(self, side: Side) -> Counts {
        match side {
            Side::Freed => {
                Counts { freed_bytes: self.freed_bytes, frees: self.frees, ..Counts::ZERO }
            }
            Side::Held => Counts { freed_bytes: 0, frees: 0, ..self },
        }
    }

    #[inline]
    pub fn lent(bytes: usize) -> Counts {
        Counts { lent: bytes as u64, ..Counts::ZERO }
    }

    #[inline]
    pub fn live_bytes(&self) -> u64 {
        self.allocated_bytes.wrapping_sub(self.freed_bytes)
    }

    /// Splits them into the cumulative counts, with nothing live, and what is still held.
    ///
    /// The second part has the held blocks as negative frees. So they raise the live figures of the
    /// tag that gets them, and leave its cumulative ones alone.
    #[inline]
    pub fn split_off_survivors(self) -> (Counts, Counts) {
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
    #[inline]
    pub fn weight(&self) -> u64 {
        let blocks = self.allocations.wrapping_sub(self.frees);
        [self.lent, self.own_reserved, self.mapped_reserved]
            .into_iter()
            .fold(blocks, u64::wrapping_add)
    }

    /// What is shown, without peaks.
    #[inline]
    pub fn usage(&self) -> Usage {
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
#[inline]
pub fn not_negative(sum: u64) -> u64 {
    (sum as i64).max(0) as u64
}

/// A counter's bytes and blocks: its totals, plus the `recent` word, which is `bytes × byte +
/// blocks`.
#[inline]
pub fn unpack(recent: u64, byte: u64, (bytes, blocks): (u64, u64)) -> (u64, u64) {
    (bytes.wrapping_add(recent / byte), blocks.wrapping_add(recent % byte))
}

//! The figures that are shown for a tag.

use std::ops::{Index, IndexMut};

macro_rules! figures {
    ($($(#[$doc:meta])* $field:ident: $figure:ident,)*) => {
        /// The memory of a tag, or of the process. docs/reports.md says how exact each figure is.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        pub struct Usage {$($(#[$doc])* pub $field: u64,)*}

        /// One of the figures of [`Usage`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Figure {$($figure,)*}

        impl Figure {
            pub const ALL: [Figure; [$(Figure::$figure),*].len()] = [$(Figure::$figure),*];

            /// The name of its field, which is also its key in JSON.
            pub fn key(self) -> &'static str {
                [$(stringify!($field)),*][self as usize]
            }
        }

        #[doc(hidden)]
        impl Index<Figure> for Usage {
            type Output = u64;

            fn index(&self, figure: Figure) -> &u64 {
                match figure {$(Figure::$figure => &self.$field,)*}
            }
        }

        #[doc(hidden)]
        impl IndexMut<Figure> for Usage {
            fn index_mut(&mut self, figure: Figure) -> &mut u64 {
                match figure {$(Figure::$figure => &mut self.$field,)*}
            }
        }

        impl Usage {
            /// Adds every figure of `other` but its peaks. It saturates, since a file can hold any numbers.
            #[doc(hidden)]
            pub fn include(&mut self, other: &Usage) {
                $(if const { !Figure::$figure.is_peak() } {
                    self.$field = self.$field.saturating_add(other.$field);
                })*
            }
        }
    };
}

// Recordings have the figures in this order, so a new one goes last.
figures! {
    /// Heap bytes allocated and not yet freed, in the sizes that were asked for.
    live_bytes: Live,
    /// Heap blocks allocated and not yet freed.
    live_blocks: Blocks,
    /// The most that `live_bytes` has been.
    peak_live_bytes: PeakLive,
    /// Heap bytes ever allocated. A realloc adds its whole new size.
    allocated_bytes: Allocated,
    /// Heap blocks ever allocated. A realloc adds one.
    allocations: Allocations,
    /// Address space: the tag's heap pages and its mappings.
    reserved_bytes: Reserved,
    /// The part of `reserved_bytes` that may be resident.
    committed_bytes: Committed,
    /// The most that `committed_bytes` has been.
    peak_committed_bytes: PeakCommitted,
    /// The part of `reserved_bytes` that came through `vm`.
    mapped_reserved_bytes: MappedReserved,
    /// The part of `committed_bytes` that came through `vm`.
    mapped_committed_bytes: MappedCommitted,
    /// Bytes declared with `Tag::charge`.
    external_bytes: External,
    /// Live, mapped committed and external bytes together: what budgets limit.
    charged_bytes: Charged,
    /// The most that `charged_bytes` has been.
    peak_charged_bytes: PeakCharged,
}

impl Figure {
    /// Whether it counts blocks, and not bytes.
    pub fn is_count(self) -> bool {
        matches!(self, Figure::Blocks | Figure::Allocations)
    }

    /// Peaks do not add up, so a row holds those of its whole subtree.
    pub const fn is_peak(self) -> bool {
        matches!(self, Figure::PeakLive | Figure::PeakCommitted | Figure::PeakCharged)
    }
}

impl Usage {
    /// The sum has no peaks.
    #[doc(hidden)]
    pub fn sum(parts: impl Iterator<Item = Usage>) -> Usage {
        let mut sum = Usage::default();
        parts.for_each(|part| sum.include(&part));
        sum
    }

    /// How much memory these figures stand for, when tags compete for a place.
    #[doc(hidden)]
    pub fn weight(&self) -> u64 {
        self.charged_bytes.max(self.committed_bytes)
    }

    /// Raises each peak to that of `other`, and to the current figure.
    #[doc(hidden)]
    pub fn raise_peaks(&mut self, other: &Usage) {
        let raise = |peak: &mut u64, other: u64, now: u64| *peak = other.max(now).max(*peak);
        raise(&mut self.peak_live_bytes, other.peak_live_bytes, self.live_bytes);
        raise(&mut self.peak_committed_bytes, other.peak_committed_bytes, self.committed_bytes);
        raise(&mut self.peak_charged_bytes, other.peak_charged_bytes, self.charged_bytes);
    }
}

//! The figures that are shown for a tag.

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
    /// The part of `reserved_bytes` that came through `vm`.
    pub mapped_reserved_bytes: u64,
    /// The part of `committed_bytes` that came through `vm`.
    pub mapped_committed_bytes: u64,
    /// Bytes declared with `Tag::charge`.
    pub external_bytes: u64,
    /// Live, mapped committed and external bytes together: what budgets limit.
    pub charged_bytes: u64,
    /// The most that `charged_bytes` has been.
    pub peak_charged_bytes: u64,
}

impl Usage {
    /// Adds every figure of `other` but its peaks.
    #[doc(hidden)]
    pub fn include(&mut self, other: &Usage) {
        macro_rules! sum {
            ($($field:ident)*) => {$(self.$field = self.$field.saturating_add(other.$field);)*};
        }
        sum!(live_bytes live_blocks allocated_bytes allocations reserved_bytes committed_bytes);
        sum!(mapped_reserved_bytes mapped_committed_bytes external_bytes charged_bytes);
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

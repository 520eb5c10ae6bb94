//! A range of addresses.

/// The addresses `start..end`. It never wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub start: usize,
    pub end: usize,
}

impl Extent {
    pub(crate) const EMPTY: Extent = Extent { start: 0, end: 0 };

    /// For a range that is known not to wrap.
    pub(crate) const fn at(start: usize, len: usize) -> Extent {
        Extent { start, end: start + len }
    }

    pub(crate) fn checked(start: usize, len: usize) -> Option<Extent> {
        Some(Extent { start, end: start.checked_add(len)? })
    }

    pub(crate) const fn len(self) -> usize {
        self.end - self.start
    }

    pub(crate) const fn is_empty(self) -> bool {
        self.end <= self.start
    }

    /// The part that lies in `other` too, which may be empty.
    pub(crate) fn within(self, other: Extent) -> Extent {
        let start = self.start.max(other.start);
        Extent { start, end: self.end.min(other.end).max(start) }
    }

    /// The smallest extent around both.
    pub(crate) fn hull(self, other: Extent) -> Extent {
        Extent { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The whole `unit`s inside this extent, of which there may be none.
    pub(crate) fn narrowed(self, unit: usize) -> Extent {
        let start = self.start.next_multiple_of(unit);
        Extent { start, end: (self.end / unit * unit).max(start) }
    }

    /// The smallest extent of whole `unit`s around this one.
    pub(crate) fn widened(self, unit: usize) -> Extent {
        Extent { start: self.start / unit * unit, end: self.end.next_multiple_of(unit) }
    }

    /// A pointer to the start, with the provenance that its mapping exposed.
    pub(crate) fn as_ptr(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}

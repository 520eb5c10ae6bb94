//! Where a block of a given layout belongs. This is policy alone.

use crate::heap::pages::{MAX_RUN, SLICE};
use crate::heap::spans::Class;
use std::alloc::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Span(Class),
    /// A run of this length in an arena.
    Large(usize),
    /// A mapping of its own.
    Huge,
}

impl Placement {
    pub(super) fn of(layout: Layout, page: usize) -> Placement {
        if let Some(class) = Class::of(layout) {
            return Placement::Span(class);
        }
        let len = run_len(layout.size(), page);
        let fits = len.saturating_add(layout.align().saturating_sub(SLICE)) <= MAX_RUN;
        if fits { Placement::Large(len) } else { Placement::Huge }
    }
}

/// The least that a large block takes. It is at least a slice, so that it has a descriptor to itself.
pub(super) fn run_len(size: usize, page: usize) -> usize {
    size.next_multiple_of(page).max(SLICE)
}

/// The most that a large block which needs `len` bytes may have. One that grows takes that much, so
/// that growing by small steps does not go to the page heap at each page.
pub(super) fn ample(len: usize) -> usize {
    len.next_multiple_of(1 << (len.ilog2() - 4))
}

/// Whether a huge block that is resized to `layout` is better off in its mapping than in an arena.
pub(super) fn stays_huge(layout: Layout, page: usize) -> bool {
    layout.size() > MAX_RUN / 4 || Placement::of(layout, page) == Placement::Huge
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(size: usize, align: usize) -> Placement {
        Placement::of(Layout::from_size_align(size, align).unwrap(), 4096)
    }

    #[test]
    fn a_large_block_wastes_little_even_when_it_has_grown() {
        for size in ((128 << 10) + 1..=MAX_RUN).step_by(4093) {
            let Placement::Large(len) = placed(size, 8) else { panic!("{size}") };
            assert!(size <= len && len - size < 4096 && ample(len).is_multiple_of(4096));
            assert!(ample(len) <= MAX_RUN && ample(len) - size <= size / 15, "{size}");
        }
        assert_eq!(placed(MAX_RUN + 1, 8), Placement::Huge);
    }

    #[test]
    fn only_an_alignment_beyond_any_run_takes_a_mapping() {
        assert!(matches!(placed(1, SLICE), Placement::Span(_)));
        for align in [2 * SLICE, 2 << 20, MAX_RUN] {
            assert_eq!(placed(1, align), Placement::Large(SLICE));
        }
        assert_eq!([placed(1, 2 * MAX_RUN), placed(SLICE + 1, MAX_RUN)], [Placement::Huge; 2]);
    }
}

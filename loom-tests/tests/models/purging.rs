//! Idle pages go back to the system under no lock, while another thread takes pages.

use crate::scene::{Block, assert_committed, assert_heap_empties, threads_with_heaps, untagged};
use nmt_loom::model::internals::{empty_caches, purge_idle_pages};
use nmt_loom::model::{allows_huge_pages, check, race, use_small_pages};
use nmt_loom::{HugePages, set_huge_pages, vm};

/// A size that gets a run of its own.
const LARGE: usize = 192 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// The taker gets the idle pages before the purge, or after it, or other pages.
///
/// Fails if `purge::step` discards pages that are back in the books.
#[test]
fn a_purge_against_a_take() {
    check(2, || {
        let [taker] = threads_with_heaps(&untagged());
        let [kept, freed] = taker.run(|| Block::many(LARGE));
        taker.run(|| freed.free());
        empty_caches();
        let ((), taken) = race(purge_idle_pages, || taker.run(|| Block::new(LARGE)));
        assert_committed(&taken);
        assert_heap_empties([kept, taken], &[taker]);
    });
}

/// The taker may map a new arena at the same addresses, with the same descriptors.
///
/// Fails if `mapping::release` unmaps before it records.
#[test]
fn releasing_an_arena_against_a_take() {
    check(2, || {
        let [taker] = threads_with_heaps(&untagged());
        taker.run(|| Block::new(LARGE).free());
        empty_caches();
        let ((), taken) = race(purge_idle_pages, || taker.run(|| Block::new(LARGE)));
        assert_eq!(vm::lookup(taken.address).expect("the block is known").tag, untagged());
        assert_committed(&taken);
        assert_heap_empties([taken], &[taker]);
    });
}

/// A huge page would make purged pages resident again, and no figure would show it.
///
/// Fails if a window opens without `Advising`.
#[test]
fn a_purge_against_opening_a_window() {
    check(2, || {
        use_small_pages();
        set_huge_pages(HugePages::Always);
        let [taker] = threads_with_heaps(&untagged());
        // The arena has four granules, and this takes one and a half.
        let first = taker.run(|| Block::new(3 * HUGE_PAGE / 2));
        purge_idle_pages();
        assert!(!allows_huge_pages(first.address), "a purge has closed the window");
        let kept = taker.run(|| Block::new(3 * HUGE_PAGE / 4));
        let granules = [2, 3].map(|number| first.address + number * HUGE_PAGE);
        assert_eq!(granules.map(allows_huge_pages), [true, false], "the window is at the third");
        let ((), taken) = race(purge_idle_pages, || taker.run(|| Block::new(5 * HUGE_PAGE / 8)));
        // This finds the window as the race has left it, and must close it.
        purge_idle_pages();
        for granule in granules {
            let is_hole = |it: &vm::RangeInfo| {
                !it.committed && it.start < granule + HUGE_PAGE && granule < it.start + it.len
            };
            assert!(!(allows_huge_pages(granule) && vm::ranges().iter().any(is_hole)));
        }
        assert_committed(&taken);
        assert_heap_empties([first, kept, taken], &[taker]);
    });
}

//! A span has its holes purged with its depot's lock open, while its blocks come and go.

use crate::scene::{
    Block, WIDE, assert_committed, assert_heap_empties, give_back, slices, threads_with_heaps,
    untagged,
};
use nmt_loom::model::internals::{flush, purge_holes};
use nmt_loom::model::{Thread, alone, check, expect_more_atomics, lock_page, race};
use nmt_loom::vm::page_size;

/// A thread, and the first two blocks of a span in its depot that has the other two.
fn partial_span() -> (Thread, [Block; 2]) {
    let [owner] = threads_with_heaps(&untagged());
    let [kept @ .., third, fourth] = owner.run(|| Block::many::<4>(WIDE));
    owner.run(|| give_back([third, fourth]));
    (owner, kept)
}

fn committed_blocks() -> u64 {
    untagged().usage().committed_bytes / WIDE as u64
}

/// A block that comes back during the purge is purged by the next, and never before its last use.
///
/// Fails if `Locked::purge_holes` ignores the blocks that came back meanwhile.
#[test]
fn purging_holes_against_a_flush() {
    check(2, || {
        let (owner, [kept, freed]) = partial_span();
        race(|| owner.run(|| give_back([freed])), purge_holes);
        purge_holes();
        assert_committed(&kept);
        assert_eq!(committed_blocks(), 1);
        let refill = owner.run(|| Block::many::<3>(WIDE));
        refill.iter().for_each(assert_committed);
        assert_eq!(committed_blocks(), 4);
        assert_heap_empties(refill.into_iter().chain([kept]), &[owner]);
    });
}

/// The span does not end while it is being purged, and does afterwards.
///
/// Fails if `Locked::note_returned` ignores the purge, or `Locked::purge_holes` the blocks that came
/// back meanwhile.
#[test]
fn purging_holes_against_the_last_flush() {
    check(3, || {
        let (owner, blocks) = partial_span();
        owner.run(|| blocks.map(Block::free));
        race(|| owner.run(flush), purge_holes);
        assert_eq!(slices(), 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// The block comes from the span before the purge, or after it with the holes committed again, or
/// from another span.
///
/// Fails if `Locked::restock` does not commit the holes, or the span stays on its shelf in the purge.
#[test]
fn purging_holes_against_a_refill() {
    check(2, || {
        let (owner, kept) = partial_span();
        let (_, taken) = race(purge_holes, || owner.run(|| Block::new(WIDE)));
        assert_committed(&taken);
        assert_heap_empties(kept.into_iter().chain([taken]), &[owner]);
    });
}

/// The span ends with its holes, or has them committed by the depot that takes it over.
///
/// Fails if `Depot::try_lock` takes no lock.
#[test]
fn taking_over_a_purged_span_against_its_last_flush() {
    check(3, || {
        let ((owner, blocks), [taker]) = (partial_span(), threads_with_heaps(&untagged()));
        assert!(purge_holes());
        owner.run(|| blocks.map(Block::free));
        expect_more_atomics(384);
        let ((), taken) = race(|| owner.run(flush), || taker.run(|| Block::new(WIDE)));
        assert_committed(&taken);
        assert_eq!(committed_blocks(), 4);
        assert_heap_empties([taken], &[taker]);
    });
}

/// The rest of the hole is uncommitted, so it must be committed again before it is used.
#[test]
fn a_hole_with_a_locked_page_is_counted_exactly() {
    alone(|| {
        let (owner, kept) = partial_span();
        lock_page(kept[1].address + WIDE);
        assert!(purge_holes());
        let purged = untagged().usage().committed_bytes;
        let refill = owner.run(|| Block::many::<2>(WIDE));
        refill.iter().for_each(assert_committed);
        assert_eq!((purged, committed_blocks()), ((2 * WIDE + page_size()) as u64, 4));
    });
}

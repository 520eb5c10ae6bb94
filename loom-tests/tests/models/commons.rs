//! A span goes to the commons, has its holes purged and is adopted, while its blocks are freed.

use crate::scene::{
    Block, QUARTER, WIDE, assert_committed, assert_heap_empties, threads_with_heaps, untagged,
};
use nmt_loom::model::internals::{Heap, expire_spans, purge_holes};
use nmt_loom::model::{Footprint, alone, check, exit_thread, lock_page, race};
use nmt_loom::vm::page_size;

/// The first two blocks of a partial span whose other two were freed, and the heap that has it.
fn partial_span() -> (Heap, [Block; 2]) {
    let [owner] = threads_with_heaps(&untagged());
    let [kept @ .., third, fourth] = owner.run(|| Block::many::<4>(WIDE));
    owner.run(|| [third, fourth].map(Block::free));
    let heap = Heap::of(owner);
    expire_spans();
    assert!(heap.decay());
    (heap, kept)
}

/// The same, once the span is in the commons.
fn abandoned_span() -> [Block; 2] {
    let (heap, kept) = partial_span();
    assert!(heap.sweep());
    kept
}

fn committed_blocks() -> u64 {
    untagged().usage().committed_bytes / WIDE as u64
}

/// The freer may lock the heap that the span has just left. Then the sweep must see that it is empty.
///
/// Fails if `Locked::owner_of` does not check whose the span is, or `Locked::enlist` does not review it.
#[test]
fn abandoning_against_the_last_remote_free() {
    check(3, || {
        let [freer] = threads_with_heaps(&untagged());
        let (heap, [first, last]) = partial_span();
        freer.run(|| first.free());
        race(|| freer.run(|| last.free()), || heap.sweep());
        assert_eq!(untagged().usage().reserved_bytes, 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// A block that is freed during the purge counts as a survivor, or is purged after its last use.
///
/// Fails if the swap in `OwnSpan::take_remote` is `Relaxed`.
#[test]
fn purging_holes_against_a_remote_free() {
    check(3, || {
        let [freer] = threads_with_heaps(&untagged());
        let [kept, freed] = abandoned_span();
        race(|| freer.run(|| freed.free()), purge_holes);
        purge_holes();
        assert_committed(&kept);
        assert!(matches!(committed_blocks(), 1 | 2));
        let refill = freer.run(|| Block::many::<3>(WIDE));
        refill.iter().for_each(assert_committed);
        assert_eq!(committed_blocks(), 4);
        assert_heap_empties(refill.into_iter().chain([kept]), &[freer]);
    });
}

/// The span does not end while it is in transit, and does once it is back.
///
/// Fails if `Locked::check_out` leaves the span its role, or `Locked::enlist` does not review it.
#[test]
fn purging_holes_against_the_last_remote_free() {
    check(3, || {
        let [freer] = threads_with_heaps(&untagged());
        let [first, last] = abandoned_span();
        freer.run(|| first.free());
        race(|| freer.run(|| last.free()), purge_holes);
        assert_eq!(untagged().usage().reserved_bytes, 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// The span is adopted before the purge, or after it with its holes committed again, or not at all.
///
/// Fails if `refill::stock` does not commit the holes, or `Locked::new` takes no lock.
#[test]
fn purging_holes_against_adoption() {
    check(2, || {
        let [heir] = threads_with_heaps(&untagged());
        let kept = abandoned_span();
        let (_, taken) = race(purge_holes, || heir.run(|| Block::new(WIDE)));
        assert_committed(&taken);
        assert_heap_empties(kept.into_iter().chain([taken]), &[heir]);
    });
}

/// The heap's lock is open while the holes are committed, and the span may become empty meanwhile.
///
/// Fails if `Locked::check_out` leaves the span its role.
#[test]
fn adopting_a_purged_span_against_its_last_free() {
    check(2, || {
        let [freer, heir] = threads_with_heaps(&untagged());
        let [first, last] = abandoned_span();
        freer.run(|| first.free());
        assert!(purge_holes());
        let ((), taken) = race(|| freer.run(|| last.free()), || heir.run(|| Block::new(WIDE)));
        assert_committed(&taken);
        assert_eq!(committed_blocks(), 4);
        assert_heap_empties([taken], &[heir]);
    });
}

/// The rest of the hole is uncommitted, so it must be committed again before it is used.
#[test]
fn a_hole_with_a_locked_page_is_counted_exactly() {
    alone(|| {
        let [heir] = threads_with_heaps(&untagged());
        let kept = abandoned_span();
        lock_page(kept[1].address + WIDE);
        assert!(purge_holes());
        let purged = untagged().usage().committed_bytes;
        let refill = heir.run(|| Block::many::<2>(WIDE));
        refill.iter().for_each(assert_committed);
        assert_eq!((purged, committed_blocks()), ((2 * WIDE + page_size()) as u64, 4));
    });
}

/// Otherwise one allocation would adopt them all, and take longer the more threads have ended.
#[test]
fn spans_without_room_are_not_adopted() {
    alone(|| {
        let ([heir], leavers) =
            (threads_with_heaps(&untagged()), threads_with_heaps::<64>(&untagged()));
        let _kept = leavers.map(|leaver| leaver.run(|| Block::many::<4>(QUARTER)));
        leavers.iter().for_each(|leaver| leaver.run(exit_thread));
        nmt_loom::trim();
        let holds = Footprint::of(|| _ = heir.run(|| Block::new(QUARTER))).locked;
        assert!(holds.values().sum::<usize>() < leavers.len() / 2, "{holds:x?}");
    });
}

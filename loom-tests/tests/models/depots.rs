//! Blocks go back to a span while other threads take from it, take it over, end it or read it.

use crate::scene::{
    Block, QUARTER, assert_heap_empties, give_back, slices, tag, threads_with_heaps, untagged,
};
use nmt_loom::model::internals::{empty_caches, flush, holding_at, purge_idle_pages};
use nmt_loom::model::{Footprint, Thread, alone, check, exit_thread, expect_more_atomics, race};

/// Leaves two spans on a shelf of the thread's depot, so that another may take the second over.
/// Returns the blocks of the first, and those of the second.
fn two_partial_spans(owner: Thread, size: usize) -> ([Block; 3], [Block; 3]) {
    let [a, b, c, d, e, f, g, h] = owner.run(|| Block::many(size));
    owner.run(|| give_back([a, e]));
    ([b, c, d], [f, g, h])
}

/// The owner's span is full. It gets the freed block, or opens another span.
///
/// Fails if `Depot::lock` takes no lock.
#[test]
fn a_flush_against_a_refill() {
    check(3, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [freed, kept @ ..] = owner.run(|| Block::many::<4>(QUARTER));
        freer.run(|| freed.free());
        let ((), taken) = race(|| freer.run(flush), || owner.run(|| Block::new(QUARTER)));
        assert_heap_empties(kept.into_iter().chain([taken]), &[owner]);
    });
}

/// Exactly one of them sees that it is empty, and ends it.
///
/// Fails if `Depot::lock` takes no lock.
#[test]
fn two_flushes_empty_a_span() {
    check(3, || {
        let [owner, one, other] = threads_with_heaps(&untagged());
        let [first, second, third, fourth] = owner.run(|| Block::many(QUARTER));
        owner.run(|| give_back([third, fourth]));
        one.run(|| first.free());
        other.run(|| second.free());
        race(|| one.run(flush), || other.run(flush));
        assert_eq!(slices(), 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// The span ends just as its depot's thread wants a block of it, or pages for another class.
///
/// Fails if `Depot::lock` takes no lock.
#[test]
fn the_last_flush_against_a_refill() {
    fn model<const SIZE: usize>() {
        let [owner, freer] = threads_with_heaps(&untagged());
        let last = owner.run(|| Block::new(QUARTER));
        let ((), taken) =
            race(|| freer.run(|| give_back([last])), || owner.run(|| Block::new(SIZE)));
        assert_eq!(slices(), 1, "an empty span is kept");
        assert_heap_empties([taken], &[owner]);
    }
    [model::<QUARTER>, model::<{ QUARTER / 2 }>].into_iter().for_each(|model| check(2, model));
}

/// The span's pages go to the kernel only after the last use of its blocks.
///
/// Fails if `Depot::lock` takes no lock.
#[test]
fn the_last_flush_against_a_trim() {
    check(2, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [last, second, third, fourth, kept] = owner.run(|| Block::many(QUARTER));
        owner.run(|| give_back([second, third, fourth]));
        let trim = || {
            empty_caches();
            purge_idle_pages();
        };
        race(|| freer.run(|| give_back([last])), trim);
        assert_heap_empties([kept], &[owner]);
    });
}

/// By the time the flush has the lock of the span's depot, another depot may have the span.
///
/// Fails if `give_back` does not check whose the span is, or `Depot::try_lock` takes no lock.
#[test]
fn a_flush_against_a_take_over() {
    check(3, || {
        let [owner, freer, taker] = threads_with_heaps(&untagged());
        let (first, [freed, second @ ..]) = two_partial_spans(owner, QUARTER);
        freer.run(|| freed.free());
        expect_more_atomics(384);
        let ((), taken) = race(|| freer.run(flush), || taker.run(|| Block::new(QUARTER)));
        assert_heap_empties(first.into_iter().chain(second).chain([taken]), &[taker]);
    });
}

/// Each holds its own depot's lock, and wants a span from the other's.
///
/// Fails if `Locked::take_from_another` waits for the other lock.
#[test]
fn two_depots_take_over_from_each_other() {
    check(2, || {
        let [one, other] = threads_with_heaps(&untagged());
        let kept = [two_partial_spans(one, QUARTER), two_partial_spans(other, 2 * QUARTER)];
        let taken =
            race(|| one.run(|| Block::new(2 * QUARTER)), || other.run(|| Block::new(QUARTER)));
        let kept = kept.into_iter().flat_map(|(first, second)| [first, second]).flatten();
        assert_heap_empties(kept.chain([taken.0, taken.1]), &[one, other]);
    });
}

/// The span ends, and another depot opens one of another class in its place. A reader finds a block
/// of either, or none.
///
/// Fails if `Locked::span_at` does not check whose the span is once it has the lock, or if the state
/// of a slice is stored without `Release`.
#[test]
fn a_lookup_against_the_next_span_in_its_place() {
    check(2, || {
        let (old, new) = (tag("old"), tag("new"));
        let ([owner], [opener]) = (threads_with_heaps(&old), threads_with_heaps(&new));
        let last = owner.run(|| old.scope(|| Block::new(QUARTER)));
        let address = last.address;
        opener.run(|| new.scope(|| Block::new(8))).free();
        owner.run(|| last.free());
        let replace = || {
            owner.run(flush);
            empty_caches();
            opener.run(|| new.scope(|| Block::new(14 << 10)))
        };
        let (taken, seen) = race(replace, || holding_at(address));
        assert_eq!(taken.address, address, "the next span is elsewhere");
        assert!(seen.is_none_or(|seen| seen == (14 << 10, new)));
        assert_heap_empties([taken], &[opener]);
    });
}

/// Otherwise one allocation would take longer the more threads have ended.
#[test]
fn spans_without_room_are_not_looked_at() {
    alone(|| {
        let ([heir], leavers) =
            (threads_with_heaps(&untagged()), threads_with_heaps::<64>(&untagged()));
        let _kept = leavers.map(|leaver| leaver.run(|| Block::many::<4>(QUARTER)));
        leavers.iter().for_each(|leaver| leaver.run(exit_thread));
        nmt_loom::trim();
        let print = Footprint::of(|| _ = heir.run(|| Block::new(QUARTER)));
        let holds = print.locked.values().chain(print.tried.values()).sum::<usize>();
        assert!(holds < leavers.len() / 2, "{:x?}", print.locked);
    });
}

//! Freeing into another thread's span, while that thread or a third one works on it.

use crate::scene::{Block, QUARTER, assert_heap_empties, threads_with_heaps, untagged};
use nmt_loom::model::internals::{Heap, purge_idle_pages};
use nmt_loom::model::{check, race};

/// The owner has run out of blocks. It collects the freed one, or lists the span as full.
///
/// Fails if the swap in `OwnSpan::take_remote` or the exchange in `Span::free_remote` is `Relaxed`.
#[test]
fn a_remote_free_against_collection() {
    check(3, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [freed, kept @ ..] = owner.run(|| Block::many::<4>(QUARTER));
        let ((), taken) = race(|| freer.run(|| freed.free()), || owner.run(|| Block::new(QUARTER)));
        assert_heap_empties(kept.into_iter().chain([taken]), &[owner]);
    });
}

/// One of them sees that it is empty, and its pages may go to another size class at once.
///
/// Fails if the exchange in `Span::free_remote` is `Relaxed`.
#[test]
fn two_remote_frees_empty_a_span() {
    check(3, || {
        let [owner, one, other] = threads_with_heaps(&untagged());
        let [first, second, third, fourth, kept] = owner.run(|| Block::many(QUARTER));
        owner.run(|| [third, fourth].map(Block::free));
        let free_and_take = || {
            second.free();
            Block::new(QUARTER / 2)
        };
        let ((), taken) = race(|| one.run(|| first.free()), || other.run(free_and_take));
        let spans = untagged().usage().reserved_bytes / (4 * QUARTER as u64);
        assert_eq!(spans, 2, "an empty span is kept");
        assert_heap_empties([kept, taken], &[owner, other]);
    });
}

/// The sweep abandons the span. It may find it empty before the freer does, and its pages then go to
/// the kernel.
///
/// Fails if the exchange in `Span::free_remote` is `Relaxed`, or `Locked::new` takes no lock.
#[test]
fn a_remote_free_against_trim() {
    check(3, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [last, second, third, fourth, kept] = owner.run(|| Block::many(QUARTER));
        owner.run(|| [second, third, fourth].map(Block::free));
        let heap = Heap::of(owner);
        let trim = || {
            assert!(heap.sweep());
            purge_idle_pages();
        };
        race(|| freer.run(|| last.free()), trim);
        assert_heap_empties([kept], &[owner]);
    });
}

/// Both may miss that the span is empty. Whoever notices gives its pages to another size class.
///
/// Fails if `OwnSpan::free_local` stores `used` without `Release`.
#[test]
fn a_local_and_a_remote_free_empty_a_span() {
    check(3, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [first, second, third, fourth, kept] = owner.run(|| Block::many(QUARTER));
        owner.run(|| [third, fourth].map(Block::free));
        let ((), taken) = race(
            || owner.run(|| first.free()),
            || {
                freer.run(|| {
                    second.free();
                    Block::new(QUARTER / 2)
                })
            },
        );
        assert_heap_empties([kept, taken], &[owner, freer]);
    });
}

/// The owner makes the span current just as its last block is freed and it is to be given back.
///
/// Fails if `Locked::new` takes no lock.
#[test]
fn retiring_a_span_against_its_reuse() {
    check(3, || {
        let [owner, freer] = threads_with_heaps(&untagged());
        let [last, second, third, fourth, kept @ ..] = owner.run(|| Block::many::<8>(QUARTER));
        owner.run(|| [second, third, fourth].map(Block::free));
        let ((), taken) = race(|| freer.run(|| last.free()), || owner.run(|| Block::new(QUARTER)));
        assert_heap_empties(kept.into_iter().chain([taken]), &[owner]);
    });
}

/// The owner needs the empty span that it has kept, just as another thread gives it back.
///
/// Fails if `Locked::new` takes no lock.
#[test]
fn a_trim_against_the_reuse_of_a_spare() {
    check(3, || {
        let [owner] = threads_with_heaps(&untagged());
        let kept = owner.run(|| {
            let cycle = || {
                let [first, second, third, fourth, kept @ ..] = Block::many::<8>(QUARTER);
                [first, second, third, fourth].into_iter().for_each(Block::free);
                kept
            };
            [cycle(), cycle()]
        });
        assert_eq!(untagged().usage().committed_bytes, 3 * 4 * QUARTER as u64, "no spare is kept");
        let heap = Heap::of(owner);
        let (_, taken) = race(|| heap.decay(), || owner.run(|| Block::new(QUARTER)));
        assert_heap_empties(kept.into_iter().flatten().chain([taken]), &[owner]);
    });
}

/// By the time the first freer has the heap's lock, the second has ended the span and opened one of
/// its own with the same descriptor, which it then fills and frees into.
///
/// Fails if `Locked::owner_of` does not check whose the span is, once it has the lock.
#[test]
fn a_late_reviewer_against_the_next_span_in_its_place() {
    check(2, || {
        let [owner, late, stranger] = threads_with_heaps(&untagged());
        let [first, second, third, fourth, kept] = owner.run(|| Block::many(QUARTER));
        let ((), taken) = race(
            || late.run(|| first.free()),
            || {
                stranger.run(|| {
                    [second, third, fourth].into_iter().for_each(Block::free);
                    let [freed, taken @ ..] = Block::many::<5>(QUARTER);
                    freed.free();
                    taken
                })
            },
        );
        assert_heap_empties(taken.into_iter().chain([kept]), &[owner, stranger]);
    });
}

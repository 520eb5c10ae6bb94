//! A thread's exit, and the sweeper or the new thread that then gets its heap.

use crate::scene::{
    Block, QUARTER, SWEEP, assert_heap_empties, live, slices, tag, threads_with_heaps, untagged,
};
use nmt_loom::model::internals::{Heap, flush, published};
use nmt_loom::model::{Thread, check, exit_thread, expect_more_atomics, race};

/// Checks that the trim which emptied the heap has not taken the thread's for idle, and dismantled it.
fn assert_still_counts(thread: Thread) {
    let _block = thread.run(|| Block::new(QUARTER));
    assert_eq!(live(&untagged()), (QUARTER as u64, 1), "the thread has lost its account");
}

/// The newcomer gets the heap only once its last holder is done with it.
///
/// Fails if `MyHeap::release` gives the heap to the roster before it moves out.
#[test]
fn an_exit_against_a_new_thread() {
    check(2, || {
        let (leaver, newcomer) = (Thread::start(), Thread::start());
        let [kept, freed] = leaver.run(|| Block::many(QUARTER));
        expect_more_atomics(384);
        let leave = || {
            freed.free();
            exit_thread();
        };
        let ((), taken) = race(|| leaver.run(leave), || newcomer.run(|| Block::new(QUARTER)));
        assert_eq!(live(&untagged()), (2 * QUARTER as u64, 2));
        assert_heap_empties([kept, taken], &[newcomer]);
        assert_still_counts(newcomer);
    });
}

/// Whichever comes second ends the span, so a thread that has exited pins nothing.
///
/// Fails if `Depot::lock` takes no lock.
#[test]
fn an_exit_against_the_last_flush() {
    check(3, || {
        let [leaver, freer] = threads_with_heaps(&untagged());
        let [last, freed] = leaver.run(|| Block::many(QUARTER));
        leaver.run(|| freed.free());
        freer.run(|| last.free());
        expect_more_atomics(128);
        race(|| leaver.run(exit_thread), || freer.run(flush));
        assert_eq!(slices(), 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// A sweeper that finds no thread needs no barrier, and so must come after all that the last one did.
///
/// Fails if `Heap::move_out` comes before the thread's last hold.
#[test]
fn an_exit_against_a_sweep() {
    check(2, || {
        let leaver = Thread::start();
        let [kept, freed] = leaver.run(|| Block::many(QUARTER));
        leaver.run(|| freed.free());
        let heap = Heap::of(leaver);
        expect_more_atomics(SWEEP);
        race(|| heap.sweep(), || leaver.run(exit_thread));
        assert_eq!(published(&untagged()), QUARTER as u64);
        assert_heap_empties([kept], &[]);
    });
}

/// A destructor that runs after the exit hook borrows a heap, which a newcomer wants too.
///
/// Fails if `roster::take` goes without the roster's lock.
#[test]
fn a_call_after_the_exit_against_a_new_thread() {
    check(3, || {
        let (leaver, newcomer) = (Thread::start(), Thread::start());
        let kept = leaver.run(|| Block::new(QUARTER));
        leaver.run(exit_thread);
        expect_more_atomics(256);
        let (late, taken) =
            race(|| leaver.run(|| Block::new(QUARTER)), || newcomer.run(|| Block::new(QUARTER)));
        assert_eq!(live(&untagged()), (3 * QUARTER as u64, 3));
        assert_heap_empties([kept, late, taken], &[newcomer]);
        assert_still_counts(newcomer);
    });
}

/// The newcomer finds the heap's accounts whole or gone, and keeps those that it uses.
///
/// Fails if `Heap::move_in` is `Relaxed`, or `Held::own` ignores the sweeper's flag.
#[test]
fn dismantling_an_idle_heap_against_a_new_thread() {
    check(2, || {
        let (cache, newcomer) = (tag("cache"), Thread::start());
        let [leaver] = threads_with_heaps(&cache);
        let heap = Heap::of(leaver);
        leaver.run(exit_thread);
        expect_more_atomics(SWEEP);
        let (_, entered) = race(|| heap.sweep(), || newcomer.run(|| cache.enter()));
        let block = newcomer.run(|| Block::new(100));
        newcomer.run(|| drop(entered));
        assert_eq!((live(&cache), live(&untagged())), ((100, 1), (0, 0)));
        assert_heap_empties([block], &[newcomer]);
    });
}

//! A thread's exit, and what others then take: its whole heap, or single spans.

use crate::scene::{Block, QUARTER, assert_heap_empties, live, tag, threads_with_heaps, untagged};
use nmt_loom::model::internals::Heap;
use nmt_loom::model::{Thread, check, exit_thread, expect_more_atomics, race};

/// Checks that the trim which emptied the heap has not taken the thread's for idle, and dismantled it.
fn assert_still_counts(thread: Thread) {
    let _block = thread.run(|| Block::new(QUARTER));
    assert_eq!(live(&untagged()), (QUARTER as u64, 1), "the thread has lost its account");
}

/// The newcomer gets the heap only once its last holder is done with it.
///
/// Fails if `MyHeap::release` gives the heap to the roster before it lets go of the spans.
#[test]
fn an_exit_against_a_new_thread() {
    check(3, || {
        let (leaver, newcomer) = (Thread::start(), Thread::start());
        let [kept, freed] = leaver.run(|| Block::many(QUARTER));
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

/// Whichever comes second gives the span back, so a thread that has exited pins nothing.
///
/// Fails if the addition in `LockedSpan::set_role` is `Relaxed`, or `Locked::new` takes no lock.
#[test]
fn an_exit_against_the_last_remote_free() {
    check(3, || {
        let [leaver, freer] = threads_with_heaps(&untagged());
        let [last, freed] = leaver.run(|| Block::many(QUARTER));
        let leave = || {
            freed.free();
            exit_thread();
        };
        race(|| leaver.run(leave), || freer.run(|| last.free()));
        assert_eq!(untagged().usage().reserved_bytes, 0, "an empty span is kept");
        assert_heap_empties([], &[]);
    });
}

/// A span of an idle heap is adopted just as its last block is freed.
///
/// Fails if `Locked::new` takes no lock.
#[test]
fn adopting_a_span_against_its_last_free() {
    check(3, || {
        let [leaver, heir, freer] = threads_with_heaps(&untagged());
        let last = leaver.run(|| Block::new(QUARTER));
        leaver.run(exit_thread);
        let ((), taken) = race(|| freer.run(|| last.free()), || heir.run(|| Block::new(QUARTER)));
        assert_heap_empties([taken], &[heir]);
    });
}

/// One thread adopts the span while another takes its heap whole, and frees into it.
///
/// Fails if the swap in `OwnSpan::take_remote` is `Relaxed`.
#[test]
fn adopting_a_span_against_adopting_its_heap() {
    check(3, || {
        let ([leaver, heir], newcomer) = (threads_with_heaps(&untagged()), Thread::start());
        let [kept, freed] = leaver.run(|| Block::many(QUARTER));
        leaver.run(exit_thread);
        let ((), taken) =
            race(|| newcomer.run(|| freed.free()), || heir.run(|| Block::many::<2>(QUARTER)));
        assert_heap_empties(taken.into_iter().chain([kept]), &[heir, newcomer]);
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
        let (late, taken) =
            race(|| leaver.run(|| Block::new(QUARTER)), || newcomer.run(|| Block::new(QUARTER)));
        assert_eq!(live(&untagged()), (3 * QUARTER as u64, 3));
        assert_heap_empties([kept, late, taken], &[newcomer]);
        assert_still_counts(newcomer);
    });
}

/// The newcomer finds the heap's accounts whole or gone, and keeps those that it uses.
///
/// Fails if `MyHeap::acquire` leaves the heap marked as idle, or `Locked::new` takes no lock.
#[test]
fn dismantling_an_idle_heap_against_a_new_thread() {
    check(2, || {
        let (cache, newcomer) = (tag("cache"), Thread::start());
        let [leaver] = threads_with_heaps(&cache);
        let heap = Heap::of(leaver);
        leaver.run(exit_thread);
        // Dismantling clears the whole directory.
        expect_more_atomics(512);
        let (_, entered) = race(|| heap.sweep(), || newcomer.run(|| cache.enter()));
        let block = newcomer.run(|| Block::new(100));
        newcomer.run(|| drop(entered));
        assert_eq!((live(&cache), live(&untagged())), ((100, 1), (0, 0)));
        assert_heap_empties([block], &[newcomer]);
    });
}

//! A thread's exit, and what others then take: its whole heap, or single spans.

use crate::scene::{Block, QUARTER, assert_heap_empties, live, settled_threads, untagged};
use nmt_loom::model::{Thread, check, exit_thread, race};

/// The newcomer gets the heap only once its last holder is done with it.
///
/// Fails if `move_out` releases the heap before it resets it.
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
    });
}

/// Whichever comes second gives the span back, so a thread that has exited pins nothing.
///
/// Fails if the addition in `Span::change_role` is `Relaxed`, or `Heap::reset` takes no lock.
#[test]
fn an_exit_against_the_last_remote_free() {
    check(3, || {
        let [leaver, freer] = settled_threads(&untagged());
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
/// Fails if `Heap::bequeath` goes without the idle heap's lock.
#[test]
fn adopting_a_span_against_its_last_free() {
    check(3, || {
        let [leaver, heir, freer] = settled_threads(&untagged());
        let last = leaver.run(|| Block::new(QUARTER));
        leaver.run(exit_thread);
        let ((), taken) = race(|| freer.run(|| last.free()), || heir.run(|| Block::new(QUARTER)));
        assert_heap_empties([taken], &[heir]);
    });
}

/// One thread adopts the span while another takes its heap whole, and frees into it.
///
/// Fails if the swap in `Span::refill` is `Relaxed`.
#[test]
fn adopting_a_span_against_adopting_its_heap() {
    check(3, || {
        let ([leaver, heir], newcomer) = (settled_threads(&untagged()), Thread::start());
        let [kept, freed] = leaver.run(|| Block::many(QUARTER));
        leaver.run(exit_thread);
        let ((), taken) =
            race(|| newcomer.run(|| freed.free()), || heir.run(|| Block::many::<2>(QUARTER)));
        assert_heap_empties(taken.into_iter().chain([kept]), &[heir, newcomer]);
    });
}

/// A destructor that runs after the exit hook borrows a heap, which a newcomer wants too.
///
/// Fails if `roster::acquire` goes without the roster's lock.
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
    });
}

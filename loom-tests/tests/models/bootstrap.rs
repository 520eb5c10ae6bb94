//! The hand-over from the bootstrap ledger to the range model, which the first use of metadata makes.

use crate::scene::{Block, QUARTER, assert_heap_empties, tag, threads_with_heaps, untagged};
use nmt_loom::model::internals::{give_credit, ledger_use, open_gate};
use nmt_loom::model::{Thread, check, expect_more_atomics, race};
use nmt_loom::{Budget, Tag, vm};

fn mapped(tag: &Tag) -> (u64, u64) {
    let usage = tag.usage();
    (usage.mapped_reserved_bytes, usage.mapped_committed_bytes)
}

/// Each record goes to the ledger or to the model, and they take effect once and in order.
///
/// Fails if a record looks for the arena and appends under separate holds of the space lock.
#[test]
fn records_against_the_first_allocation() {
    check(2, || {
        let early = tag("early");
        let record = || {
            vm::record_reserve(0x1000, 300, &early).unwrap();
            vm::record_commit(0x1000, 200).unwrap();
            vm::record_release(0x1000, 50).unwrap();
        };
        expect_more_atomics(384);
        let ((), block) = race(record, || Block::new(8));
        assert_eq!(mapped(&early), (250, 150));
        assert_eq!(mapped(&untagged()), (0, 0));
        block.free();
    });
}

/// One record takes the ledger's last place, and the other has to make the hand-over.
///
/// Fails if a record looks for room and appends under separate holds of the space lock.
#[test]
fn two_records_against_a_full_ledger() {
    check(2, || {
        let early = tag("early");
        // The ledger keeps two places for the metadata arena.
        let room = ledger_use().1 - 2;
        (1..room).for_each(|_| vm::record_uncommit(0x1000, 1).unwrap());
        assert_eq!(ledger_use().0, room - 1);
        race(
            || vm::record_reserve(0x1000, 10, &early).unwrap(),
            || vm::record_reserve(0x2000, 200, &early).unwrap(),
        );
        assert_eq!(mapped(&early), (210, 0));
    });
}

/// A reader that skips the space lock, since another has replayed the ledger, sees the result.
///
/// Fails if `space::catch_up` loads or stores its flag with `Relaxed`.
#[test]
fn two_readers_catch_up() {
    check(3, || {
        let early = tag("early");
        vm::record_reserve(0x1000, 300, &early).unwrap();
        vm::record_commit(0x1000, 200).unwrap();
        race(
            || assert_eq!(mapped(&early), (300, 200)),
            || {
                early.set_budget(Budget::unlimited().soft(199));
                assert!(early.over_budget());
            },
        );
    });
}

/// Their heaps come from one metadata arena.
///
/// Fails if `roster::take` goes without the roster's lock.
#[test]
fn two_first_calls() {
    check(2, || {
        let threads = [Thread::start(), Thread::start()];
        let first_call = |index: usize| move || threads[index].run(|| drop(untagged().enter()));
        race(first_call(0), first_call(1));
        let blocks = threads.map(|thread| thread.run(|| Block::new(QUARTER)));
        assert_eq!(untagged().usage().reserved_bytes, 8 * QUARTER as u64);
        assert_heap_empties(blocks, &[]);
    });
}

/// They share one leaf of the page map. Each may map a small arena, since that is done under no lock.
///
/// Fails if `books::lock` takes no lock.
#[test]
fn two_first_allocations() {
    check(2, || {
        let threads = threads_with_heaps::<2>(&untagged());
        for thread in threads {
            thread.run(open_gate);
            thread.run(give_credit);
        }
        let first_call = |index: usize| move || threads[index].run(|| Block::new(QUARTER));
        let (one, other) = race(first_call(0), first_call(1));
        assert_eq!(untagged().usage().reserved_bytes, 8 * QUARTER as u64);
        let arenas = nmt_loom::report().tag("nmt/heap").unwrap().reserved_bytes;
        assert!(arenas < 4 << 20, "more than two small arenas were mapped");
        assert_heap_empties([one, other], &threads);
    });
}

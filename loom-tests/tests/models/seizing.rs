//! One thread takes spans from another, which uses them without a lock.

use crate::scene::{Block, assert_heap_empties, live, threads_with_heaps, untagged};
use nmt_loom::model::internals::{Heap, expire_spans, give_credit, purge_holes, spend_credit};
use nmt_loom::model::{Thread, check, race};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// A size that takes the fast paths, and of which two blocks are linked at a time.
const PAIRED: usize = 2 << 10;

/// A thread with credit and three blocks of one expired span, which has a fourth in the bin.
fn busy_thread() -> (Thread, Heap, [Block; 3]) {
    let [owner] = threads_with_heaps(&untagged());
    let blocks = owner.run(|| Block::many(PAIRED));
    owner.run(give_credit);
    expire_spans();
    (owner, Heap::of(owner), blocks)
}

/// Checks the count of `blocks`, and that the span's free lists have none of them and lack no other.
fn assert_lists_are_whole(owner: Thread, blocks: impl IntoIterator<Item = Block>) {
    let mut blocks: Vec<Block> = blocks.into_iter().collect();
    assert_eq!(live(&untagged()), ((blocks.len() * PAIRED) as u64, blocks.len() as u64));
    blocks.extend(owner.run(|| Block::many::<3>(PAIRED)));
    assert_heap_empties(blocks, &[owner]);
}

/// Whether some executions have seized the heap, and some were refused.
struct Outcomes(AtomicU8);

impl Outcomes {
    const fn new() -> Outcomes {
        Outcomes(AtomicU8::new(0))
    }

    fn note(&self, is_seized: bool) {
        self.0.fetch_or(1 << u8::from(is_seized), Relaxed);
    }

    fn assert_both(&self) {
        assert_eq!(self.0.load(Relaxed), 0b11, "the heap was always seized, or never");
    }
}

/// The block in the bin goes to the owner or back to its span, and never to both.
///
/// Fails if `Counter::propose` has no barrier, or `Locked::seize` has none, does not look for turns, or
/// neither revokes the credit nor looks at it.
#[test]
fn seizing_against_an_allocation() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let (owner, heap, kept) = busy_thread();
        let (is_seized, taken) = race(|| heap.decay(), || owner.run(|| Block::new(PAIRED)));
        OUTCOMES.note(is_seized);
        assert_lists_are_whole(owner, kept.into_iter().chain([taken]));
    });
    OUTCOMES.assert_both();
}

/// Both push onto the span's `local` list.
///
/// Fails if `Turn::commit` is `Relaxed`, or `Counter::is_at_rest` ignores the intent.
#[test]
fn seizing_against_a_local_free() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let (owner, heap, [freed, kept @ ..]) = busy_thread();
        let (is_seized, ()) = race(|| heap.decay(), || owner.run(|| freed.free()));
        OUTCOMES.note(is_seized);
        assert_lists_are_whole(owner, kept);
    });
    OUTCOMES.assert_both();
}

/// The owner gives itself credit just after all of it was revoked.
///
/// Fails if `MyAccount::grant` does not look at `seized`.
#[test]
fn seizing_against_a_renewal_of_credit() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let (owner, heap, [freed, kept @ ..]) = busy_thread();
        owner.run(spend_credit);
        let (is_seized, ()) = race(|| heap.decay(), || owner.run(|| freed.free()));
        OUTCOMES.note(is_seized);
        assert_lists_are_whole(owner, kept);
    });
    OUTCOMES.assert_both();
}

/// The heap is still seized from an earlier step, so the next one needs no barrier. The owner wakes
/// up and frees into a span that is leaving for the commons, where its lists are rebuilt.
///
/// Fails if `MyAccount::grant` does not look at `seized`, or `MyHeap::hold` leaves it set.
#[test]
fn abandoning_against_a_thread_that_wakes() {
    check(1, || {
        let (owner, heap, [freed, kept @ ..]) = busy_thread();
        assert!(heap.decay(), "the current span is let go first");
        race(|| owner.run(|| freed.free()), || heap.sweep() && purge_holes());
        assert_lists_are_whole(owner, kept);
    });
}

/// A size of which a bin keeps two blocks, and a span holds 64.
const LIGHT: usize = 1000;

/// The block that the bin keeps is used again or goes back to its own span, and never both.
///
/// Fails if `Locked::seize` does not look for turns.
#[test]
fn seizing_against_the_reuse_of_a_kept_block() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let [owner] = threads_with_heaps(&untagged());
        let [freed, kept @ ..] = owner.run(|| Block::many::<65>(LIGHT));
        let address = freed.address;
        owner.run(|| freed.free());
        owner.run(give_credit);
        expire_spans();
        let heap = Heap::of(owner);
        let (is_seized, taken) = race(|| heap.decay(), || owner.run(|| Block::new(LIGHT)));
        OUTCOMES.note(is_seized);
        assert!(is_seized || taken.address == address, "the block was not kept");
        assert_heap_empties(kept.into_iter().chain([taken]), &[owner]);
    });
    OUTCOMES.assert_both();
}

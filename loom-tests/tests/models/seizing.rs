//! A sweeper takes blocks and accounts from a heap whose thread uses them without a lock.

use crate::scene::{Block, SWEEP, assert_heap_empties, live, tag, threads_with_heaps, untagged};
use nmt_loom::model::internals::{
    Heap, give_credit, is_at_hand, is_in_a_span, publish, published, settle, spend_credit,
};
use nmt_loom::model::{Thread, alone, check, expect_more_atomics, race, touch};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// A size that takes the fast paths. A bin has room for two blocks of any size.
const SMALL: usize = 2 << 10;

/// A thread with credit, `N` blocks in use, and `binned` more in its bin.
fn busy_thread<const N: usize>(binned: usize) -> (Thread, Heap, [Block; N]) {
    let [owner] = threads_with_heaps(&untagged());
    let blocks = owner.run(|| {
        let (kept, freed) =
            (Block::many(SMALL), Vec::from_iter((0..binned).map(|_| Block::new(SMALL))));
        freed.into_iter().for_each(Block::free);
        publish();
        give_credit();
        kept
    });
    expect_more_atomics(SWEEP);
    (owner, Heap::of(owner), blocks)
}

/// Checks the count of `blocks`, and that the bin and the span have none of them and lack no other.
fn assert_bin_is_whole(owner: Thread, blocks: impl IntoIterator<Item = Block>) {
    let mut blocks: Vec<Block> = blocks.into_iter().collect();
    assert_eq!(live(&untagged()), ((blocks.len() * SMALL) as u64, blocks.len() as u64));
    blocks.extend(owner.run(|| Block::many::<3>(SMALL)));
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
/// Fails if `Bins::pop` or `Held::empty_bins` has no barrier, or the floors are not raised.
#[test]
fn draining_against_a_pop() {
    check(2, || {
        let (owner, heap, [kept]) = busy_thread(1);
        let (_, taken) = race(|| heap.sweep(), || owner.run(|| Block::new(SMALL)));
        assert_bin_is_whole(owner, [kept, taken]);
    });
}

/// The sweeper may see the top of an empty bin below its floor.
///
/// Fails if `Bins::drain` lowers the floor to that top.
#[test]
fn draining_against_a_pop_from_an_empty_bin() {
    check(2, || {
        let (owner, heap, [kept]) = busy_thread(0);
        owner.run(|| Block::new(8).free());
        let (_, taken) = race(|| heap.sweep(), || owner.run(|| Block::new(SMALL)));
        assert_bin_is_whole(owner, [kept, taken]);
    });
}

/// The owner lowers the top, and puts it back. The sweeper may leave it that one block.
///
/// Fails if a pop that fails leaves the top lowered.
#[test]
fn draining_against_a_pop_without_credit() {
    check(2, || {
        let (owner, heap, []) = busy_thread(2);
        owner.run(spend_credit);
        let (_, taken) = race(|| heap.sweep(), || owner.run(|| Block::new(SMALL)));
        assert_bin_is_whole(owner, [taken]);
    });
}

/// The block stays in the bin, or ends its span, whose memory anybody may then write.
///
/// Fails if the store of the top in `Bins::push` or its load in `Bins::drain` is `Relaxed`.
#[test]
fn draining_against_a_push() {
    check(3, || {
        let (owner, heap, [freed]) = busy_thread(1);
        let address = freed.address;
        let sweep_and_reuse = || {
            assert!(heap.sweep(), "a fast path keeps no sweeper out");
            if !is_in_a_span(address) {
                touch(address);
            }
        };
        race(|| owner.run(|| freed.free()), sweep_and_reuse);
        assert_bin_is_whole(owner, []);
    });
}

/// The bin is full, so the owner holds its heap to flush it. Each block goes back once.
///
/// Fails if `Held::own` or `Held::seize` has no barrier or ignores the other's flag, or if a seizure
/// ends without `Release`.
#[test]
fn seizing_against_a_flush() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let (owner, heap, [freed, kept]) = busy_thread(2);
        let (is_seized, ()) = race(|| heap.sweep(), || owner.run(|| freed.free()));
        OUTCOMES.note(is_seized);
        assert_bin_is_whole(owner, [kept]);
    });
    OUTCOMES.assert_both();
}

/// The gauges hear of each byte once, whoever publishes it.
///
/// Fails if `Held::own` or `Held::seize` ignores the other's flag, or a hold ends without `Release`.
#[test]
fn publishing_against_the_owner() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let (owner, heap, [freed, kept]) = busy_thread(0);
        let taken = owner.run(|| Block::new(SMALL));
        let shrink_and_publish = || {
            let shrunk = freed.resize(SMALL - 8);
            publish();
            shrunk
        };
        let (is_seized, shrunk) = race(|| heap.sweep(), || owner.run(shrink_and_publish));
        OUTCOMES.note(is_seized);
        assert!(heap.sweep());
        assert_eq!(published(&untagged()), 3 * SMALL as u64 - 8);
        assert_heap_empties([kept, taken, shrunk], &[owner]);
    });
    OUTCOMES.assert_both();
}

/// The owner comes back to a tag whose account is no longer active. It finds that whole or gone.
///
/// Fails if `Held::own` ignores the sweeper's flag, or a sweep ends active accounts.
#[test]
fn pruning_against_an_activation() {
    static OUTCOMES: Outcomes = Outcomes::new();
    check(2, || {
        let cache = tag("cache");
        let [owner] = threads_with_heaps(&cache);
        let (heap, other) = (Heap::of(owner), tag("other"));
        owner.run(|| {
            drop(other.enter());
            settle();
            assert!(!is_at_hand(&cache));
        });
        expect_more_atomics(SWEEP);
        let (is_seized, entered) = race(|| heap.sweep(), || owner.run(|| cache.enter()));
        OUTCOMES.note(is_seized);
        let block = owner.run(|| Block::new(100));
        owner.run(|| drop(entered));
        assert_eq!((live(&cache), live(&untagged())), ((100, 1), (0, 0)));
        assert_heap_empties([block], &[owner]);
    });
    OUTCOMES.assert_both();
}

/// A call goes on to open the gate of the account that it has counted in, so no sweeper may end that.
/// The account is made of a request's, which had seen as many blocks when the thread last settled.
///
/// Fails if `Account::reset` keeps the traffic of the last tag.
#[test]
fn a_new_account_stays_active_through_its_first_call() {
    alone(|| {
        let (cache, [owner]) = (tag("cache"), threads_with_heaps(&untagged()));
        let block = Thread::start().run(|| cache.scope(|| Block::new(8)));
        owner.run(|| {
            tag("server").transient("request").unwrap().scope(|| {
                Block::new(8).free();
                settle();
            });
            spend_credit();
            let _grown = block.resize(100);
            assert!(is_at_hand(&cache));
        });
    });
}

//! One thread gives addresses back, and the kernel gives them to another at once.

use crate::scene::{Block, HUGE, live, tag, threads_with_heaps};
use nmt_loom::Tag;
use nmt_loom::model::internals::give_endless_credit;
use nmt_loom::model::{check, expect_more_atomics, race};
use nmt_loom::vm::{self, Region};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Checks that the `len` bytes at `start` are all that `tag` has.
fn assert_holds(tag: &Tag, start: usize, len: usize) {
    let range = vm::lookup(start).expect("the range is known");
    assert_eq!((range.start, range.len, &range.tag), (start, len, tag));
    assert_eq!(tag.usage().reserved_bytes, len as u64);
}

/// Fails if `mapping::release` unmaps before it records.
#[test]
fn a_release_against_a_reserve() {
    static REUSED: AtomicBool = AtomicBool::new(false);
    check(3, || {
        let (old, new) = (tag("old"), tag("new"));
        vm::ranges();
        let region = Region::reserve(1 << 20, &old).unwrap();
        let start = region.as_ptr();
        let ((), next) = race(|| drop(region), || Region::reserve(1 << 20, &new).unwrap());
        REUSED.fetch_or(next.as_ptr() == start, Relaxed);
        assert_holds(&new, next.as_ptr().addr(), 1 << 20);
        assert_eq!(old.usage().reserved_bytes, 0);
    });
    assert!(REUSED.load(Relaxed), "no execution reused the address");
}

/// The two blocks have the same descriptor, too.
///
/// Fails if `mapping::release` unmaps before it records.
#[test]
fn a_huge_free_against_a_huge_allocation() {
    static REUSED: AtomicBool = AtomicBool::new(false);
    check(3, || {
        let (old, new) = (tag("old"), tag("new"));
        let ([freer], [taker]) = (threads_with_heaps(&old), threads_with_heaps(&new));
        let block = freer.run(|| old.scope(|| Block::new(HUGE)));
        let start = block.address;
        [freer, taker].iter().for_each(|thread| thread.run(give_endless_credit));
        let ((), next) =
            race(|| freer.run(|| block.free()), || taker.run(|| new.scope(|| Block::new(HUGE))));
        REUSED.fetch_or(next.address == start, Relaxed);
        assert_holds(&new, next.address, HUGE);
        next.free();
        assert_eq!([old, new].map(|it| (live(&it), it.usage().reserved_bytes)), [((0, 0), 0); 2]);
    });
    assert!(REUSED.load(Relaxed), "no execution reused the address");
}

/// Fails if `Run::relocate` moves the mapping before it records.
#[test]
fn a_remap_against_a_huge_allocation() {
    static REUSED: AtomicBool = AtomicBool::new(false);
    check(2, || {
        let (old, new) = (tag("old"), tag("new"));
        let ([grower], [taker]) = (threads_with_heaps(&old), threads_with_heaps(&new));
        let block = grower.run(|| old.scope(|| Block::new(HUGE)));
        let start = block.address;
        expect_more_atomics(384);
        let (moved, next) = race(
            || grower.run(|| block.resize(2 * HUGE)),
            || taker.run(|| new.scope(|| Block::new(HUGE))),
        );
        REUSED.fetch_or(next.address == start, Relaxed);
        assert_holds(&old, moved.address, 2 * HUGE);
        assert_holds(&new, next.address, HUGE);
        next.free();
        assert_eq!((live(&new), new.usage().reserved_bytes), ((0, 0), 0));
    });
    assert!(REUSED.load(Relaxed), "no execution reused the address");
}

//! Reading a tag's figures while threads count in its shards, and recycle them.

use crate::scene::{Block, QUARTER, live, tag};
use nmt_loom::model::internals::{give_credit, spend_credit};
use nmt_loom::model::{Thread, check, race};

/// A reader never sees a free without its allocation.
///
/// Fails if the store in `Counter::count` or the first load in `Counter::read` is `Relaxed`.
#[test]
fn counting_against_a_reader() {
    check(2, || {
        let (cache, worker) = (tag("cache"), Thread::start());
        let _kept = worker.run(|| cache.scope(|| Block::new(100)));
        worker.run(give_credit);
        assert_eq!(live(&cache), (100, 1));
        let ((), (bytes, blocks)) =
            race(|| worker.run(|| cache.scope(|| Block::new(40).free())), || live(&cache));
        assert!(matches!((bytes, blocks), (100 | 140, 1 | 2)), "{bytes} bytes in {blocks} blocks");
    });
}

/// The worker's credit ends, and it folds its recent counts into the totals.
///
/// Fails if `Shard::fold` goes without the tag's stripe.
#[test]
fn folding_against_a_reader() {
    check(2, || {
        let (cache, worker) = (tag("cache"), Thread::start());
        let take_on_credit = || {
            give_credit();
            let blocks = Block::many::<4>(QUARTER);
            spend_credit();
            blocks
        };
        let _kept = worker.run(|| cache.scope(take_on_credit));
        let (_kept, (bytes, blocks)) =
            race(|| worker.run(|| cache.scope(|| Block::new(QUARTER))), || live(&cache));
        let quarters = bytes / QUARTER as u64;
        assert!(matches!((quarters, blocks), (4 | 5, 4 | 5)), "{bytes} bytes in {blocks} blocks");
    });
}

/// The worker's shard goes from one request to the next. The first's counts are seen once, and the
/// second's never among them.
///
/// Fails if `Node::walk_shards` lets go of the tag's stripe while it visits a shard.
#[test]
fn shard_reuse_against_a_reader() {
    check(3, || {
        let [first, second] =
            ["first", "second"].map(|name| tag("server").transient(name).unwrap());
        let worker = Thread::start();
        let (entered, _kept) = worker.run(|| (first.enter(), Block::new(100)));
        assert_eq!(live(&first), (100, 1));
        let next_request = || {
            drop(entered);
            second.scope(|| Block::new(104))
        };
        let (_kept, seen) = race(|| worker.run(next_request), || live(&first));
        assert_eq!(seen, (100, 1));
        assert_eq!((live(&first), live(&second)), ((100, 1), (104, 1)));
    });
}

/// A reader lets go of the stripe between shards. One that goes to another tag meanwhile, before its
/// visit or after it, is counted once.
///
/// Fails if `LockedNode::detach` adds to `missed` always or never, or leaves the walk's `next` as it is,
/// or if `Node::walk_shards` starts without the stripe.
#[test]
fn leaving_between_a_readers_batches() {
    fn model<const LEAVER: usize>() {
        let request = tag("server").transient("request").unwrap();
        let workers = [Thread::start(), Thread::start(), Thread::start()];
        let mut held = workers.map(|it| it.run(|| (Some(request.enter()), Block::new(100))));
        let entered = held[LEAVER].0.take();
        let next = tag("server").transient("next").unwrap();
        let move_on = || {
            drop(entered);
            next.enter()
        };
        let (entered, seen) = race(|| workers[LEAVER].run(move_on), || live(&request));
        held[LEAVER].0 = Some(entered);
        assert_eq!(seen, (300, 3));
        workers.iter().zip(held).for_each(|(worker, held)| worker.run(|| drop(held)));
    }
    [model::<0>, model::<1>, model::<2>].into_iter().for_each(|model| check(2, model));
}

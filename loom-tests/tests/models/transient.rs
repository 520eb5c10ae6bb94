//! A transient tag closes while its blocks live on.

use crate::scene::{Block, give_back, live, tag, threads_with_heaps};
use nmt_loom::Tag;
use nmt_loom::model::internals::{flush, id_of};
use nmt_loom::model::{Thread, check, expect_more_atomics, race, touch};

/// A request under `parent` that has left blocks of 100 bytes behind.
fn request_with<const N: usize>(parent: &Tag) -> (Tag, [Block; N]) {
    let request = parent.transient("request").unwrap();
    let blocks = Thread::start().run(|| request.scope(|| Block::many(100)));
    (request, blocks)
}

/// Checks that new requests get ids that nothing carries, and each its own.
fn assert_ids_are_clean(server: &Tag, survivor: Option<Block>) {
    let next = [(); 3].map(|()| server.transient("request").unwrap());
    assert!(next[0] != next[1] && next[1] != next[2] && next[0] != next[2], "an id is used twice");
    let _blocks = next.each_ref().map(|request| request.scope(|| Block::new(300)));
    survivor.into_iter().for_each(Block::free);
    assert_eq!(next.each_ref().map(live), [(300, 1); 3]);
    assert_eq!(live(server), (900, 3));
}

/// The free counts for the tag or for its heir, once.
///
/// Fails if `directory::close` or `directory::follow` goes without the tag's stripe.
#[test]
fn a_close_against_a_late_remote_free() {
    check(3, || {
        let server = tag("server");
        let (request, [late]) = request_with(&server);
        let [freer] = threads_with_heaps(&server);
        race(|| drop(request), || freer.run(|| late.free()));
        freer.run(flush);
        assert_eq!(live(&server), (0, 0));
        assert_eq!(server.usage().allocated_bytes, 100);
        assert_ids_are_clean(&server, None);
    });
}

/// The free is forwarded twice. The surviving block keeps both ids from being reused.
///
/// Fails if `directory::close` goes without the parent's stripe.
#[test]
fn nested_closes_against_a_late_remote_free() {
    check(3, || {
        let server = tag("server");
        let (request, [late, survivor]) = request_with(&server.transient("session").unwrap());
        let [freer] = threads_with_heaps(&server);
        race(|| drop(request), || freer.run(|| late.free()));
        freer.run(flush);
        assert_eq!(live(&server), (100, 1));
        assert_ids_are_clean(&server, Some(survivor));
    });
}

/// Exactly one of them frees the id.
///
/// Fails if `directory::follow` goes without the stripe.
#[test]
fn the_last_two_frees_of_a_closed_tag() {
    check(3, || {
        let server = tag("server");
        let (request, [first, second]) = request_with(&server);
        let id = id_of(&request);
        drop(request);
        let [one, other] = threads_with_heaps(&server);
        one.run(|| first.free());
        expect_more_atomics(128);
        race(|| one.run(flush), || other.run(|| give_back([second])));
        assert_eq!(id_of(&server.transient("next").unwrap()), id, "the id is lost");
        assert_ids_are_clean(&server, None);
    });
}

/// A thread frees a closed tag's block, and does not tell the id yet. The last block goes elsewhere,
/// and a new request begins. Were it given that id, the thread would count its blocks for the heir.
///
/// Fails if `Orphans::note` tells the id at once, or `Orphans::release` does not forget the id.
#[test]
fn orphans_against_the_reuse_of_their_id() {
    check(2, || {
        let server = tag("server");
        let (request, [first, last]) = request_with(&server);
        drop(request);
        let [freer, other] = threads_with_heaps(&server);
        let reuse = || {
            give_back([last]);
            server.transient("next").unwrap()
        };
        expect_more_atomics(256);
        let ((), next) = race(|| freer.run(|| first.free()), || other.run(reuse));
        let assert_counts_for = |request: &Tag| {
            let block = other.run(|| request.scope(|| Block::new(300)));
            freer.run(|| block.free());
            assert_eq!((live(request), live(&server)), ((0, 0), (0, 0)));
        };
        assert_counts_for(&next);
        freer.run(flush);
        assert_counts_for(&server.transient("later").unwrap());
        assert_ids_are_clean(&server, None);
    });
}

/// The figures are never in both the tag and its parent, nor in neither.
///
/// Fails if `registry::locked` goes without the registry's lock.
#[test]
fn a_close_against_a_reader() {
    check(3, || {
        let server = tag("server");
        let (request, [_survivor]) = request_with(&server);
        assert_eq!(live(&server), (100, 1));
        let ((), seen) = race(|| drop(request), || live(&server));
        assert_eq!(seen, (100, 1));
    });
}

/// A lookup turns a range's id into a handle just as the last other one goes.
///
/// Fails if `Node::try_retain` adds to a count of zero.
#[test]
fn a_close_against_a_lookup() {
    check(3, || {
        let server = tag("server");
        let request = server.transient("request").unwrap();
        nmt_loom::vm::record_reserve(0x1000, 100, &request).unwrap();
        let ((), range) = race(|| drop(request), || nmt_loom::vm::lookup(0x1000).unwrap());
        assert!(matches!(range.tag.name(), "server" | "server/request"));
        assert_eq!(range.tag.usage().reserved_bytes, 100);
        drop(range);
        assert_eq!(nmt_loom::vm::lookup(0x1000).unwrap().tag, server);
    });
}

/// Once the tag has closed, the memory of its name may be written again.
///
/// Fails if `Node::release` is only `Acquire` or only `Release`.
#[test]
fn a_close_comes_after_every_use_of_a_handle() {
    check(3, || {
        let server = tag("server");
        let request = server.transient("request").unwrap();
        let (other, name) = (request.clone(), request.name().as_ptr().addr());
        let [reader] = threads_with_heaps(&server);
        let closed = || reader.run(|| nmt_loom::report().tag("server/request").is_none());
        assert!(!closed());
        let read_and_drop = || {
            touch(name);
            drop(other);
        };
        let drop_and_reuse = || {
            drop(request);
            if closed() {
                touch(name);
            }
        };
        race(read_and_drop, drop_and_reuse);
        assert!(closed());
    });
}

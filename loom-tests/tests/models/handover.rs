//! A transient tag closes into an heir while its blocks are in use.

use crate::scene::{Block, live, tag, threads_with_heaps};
use nmt_loom::model::internals::publish;
use nmt_loom::model::{Thread, check, expect_more_atomics, race};
use nmt_loom::{Budget, Tag};

/// `db/queries`, `db/cache`, and a query that has left a block of 100 bytes behind.
fn scene() -> (Tag, Tag, Tag, Block) {
    let (queries, cache) = (tag("db/queries"), tag("db/cache"));
    let query = queries.transient("query").unwrap();
    let block = Thread::start().run(|| query.scope(|| Block::new(100)));
    (queries, cache, query, block)
}

/// Checks the exact figures, and through a limit just below and at them, the gauges.
fn assert_holds(tag: &Tag, bytes: u64, blocks: u64) {
    assert_eq!(live(tag), (bytes, blocks));
    let _probe = tag.charge(1000);
    for (limit, is_over) in [(999 + bytes, true), (1000 + bytes, false)] {
        tag.set_budget(Budget::unlimited().soft(limit));
        assert_eq!(tag.over_budget(), is_over, "the gauges of {tag} are off");
    }
}

/// The free counts once, before the hand-over or after it.
///
/// Fails if `directory::close` leaves the parent in the forwarding record.
#[test]
fn a_handover_against_a_remote_free() {
    check(3, || {
        let (queries, cache, query, block) = scene();
        let [freer] = threads_with_heaps(&queries);
        race(|| query.close_into(&cache).unwrap(), || freer.run(|| block.free()));
        freer.run(publish);
        assert_holds(&queries, 0, 0);
        assert_holds(&cache, 0, 0);
        assert_eq!((queries.usage().allocated_bytes, cache.usage().allocated_bytes), (100, 0));
    });
}

/// The block ends up with the heir, in its new size.
///
/// Fails if `Registry::close` goes without `transfer`.
#[test]
fn a_handover_against_a_realloc() {
    check(2, || {
        let (queries, cache, query, block) = scene();
        let [grower] = threads_with_heaps(&queries);
        let ((), block) =
            race(|| query.close_into(&cache).unwrap(), || grower.run(|| block.resize(104)));
        assert_holds(&queries, 0, 0);
        assert_holds(&cache, 104, 1);
        assert_eq!(tag("db").usage().allocated_bytes, 204);
        block.free();
        publish();
        assert_holds(&cache, 0, 0);
    });
}

/// A report finds the block on one side, and never on both or neither.
///
/// Fails if `Registry::close` gives the survivors to the parent too.
#[test]
fn a_handover_against_a_report() {
    check(2, || {
        let (queries, cache, query, _block) = scene();
        let [reader] = threads_with_heaps(&queries);
        let read = || {
            let report = nmt_loom::report();
            ["db/queries", "db/cache"].map(|name| report.tag(name).unwrap().live_bytes)
        };
        assert_eq!(reader.run(read), [100, 0]);
        expect_more_atomics(512);
        let ((), seen) = race(|| query.close_into(&cache).unwrap(), || reader.run(read));
        assert!(seen == [100, 0] || seen == [0, 100], "{seen:?}");
    });
}

/// A range is the query's or the heir's, and never the parent's in between.
///
/// Fails if `Node::retain_nearest` ignores the heir.
#[test]
fn a_handover_against_a_lookup() {
    check(3, || {
        let (_queries, cache, query, _block) = scene();
        nmt_loom::vm::record_reserve(0x1000, 100, &query).unwrap();
        let look = || nmt_loom::vm::lookup(0x1000).unwrap();
        let ((), range) = race(|| query.close_into(&cache).unwrap(), look);
        assert!(matches!(range.tag.name(), "db/cache" | "db/queries/query"));
    });
}

/// The heir's last handle goes meanwhile, and the block reaches the heir's parent all the same.
///
/// Fails if `heirs::appoint` takes no reference to the heir.
#[test]
fn a_handover_against_the_close_of_its_heir() {
    check(3, || {
        let (queries, cache, query, block) = scene();
        let entry = cache.transient("entry").unwrap();
        query.clone().close_into(&entry).unwrap();
        race(|| drop(query), || drop(entry));
        assert_holds(&queries, 0, 0);
        assert_holds(&cache, 100, 1);
        block.free();
        publish();
        assert_holds(&cache, 0, 0);
    });
}

//! `Tag::close_into`.

use crate::child::alone;
use crate::{KIB, MIB, block, live, row, tag};
use nmt::{Budget, ErrorKind, Tag};

fn pair(test: &str) -> (Tag, Tag) {
    (tag(&format!("{test}/queries")), tag(&format!("{test}/cache")))
}

#[test]
fn results_move_to_the_cache_and_history_stays() {
    let (queries, cache) = pair("moved");
    queries.set_budget(Budget::unlimited().soft(30 * MIB as u64));
    cache.set_budget(Budget::unlimited().soft(90 * MIB as u64));
    let result = |_| {
        let query = queries.transient("query").unwrap();
        drop(query.scope(|| block(KIB)));
        let result = query.child("sort").unwrap().scope(|| block(20 * MIB));
        query.close_into(&cache).unwrap();
        result
    };
    let mut results = [0; 5].map(result);
    let (from, to) = (queries.usage(), cache.usage());
    assert_eq!((from.live_bytes, from.live_blocks, from.committed_bytes), (0, 0, 0));
    assert_eq!((from.allocations, from.allocated_bytes), (10, 5 * (20 * MIB + KIB) as u64));
    assert_eq!((to.live_bytes, to.live_blocks), (100 * MIB as u64, 5));
    assert_eq!((to.allocations, to.allocated_bytes), (0, 0));
    assert!(to.committed_bytes >= to.live_bytes && to.peak_live_bytes == to.live_bytes);
    assert!(!queries.over_budget() && cache.over_budget());
    assert_eq!(tag("moved").usage().peak_live_bytes, 100 * MIB as u64);
    assert!(row("moved/queries/query").is_none());

    results[0].reserve_exact(21 * MIB);
    assert_eq!((live(&queries), live(&cache), cache.usage().allocations), (0, 101 * MIB, 1));
    cache.set_budget(Budget::unlimited().hard(102 * MIB as u64));
    assert!(nmt::fallible(|| results[1].try_reserve_exact(25 * MIB)).is_err());
    std::thread::spawn(|| drop(results)).join().unwrap();
    let to = cache.usage();
    assert_eq!((to.live_bytes, to.live_blocks, to.committed_bytes), (0, 0, 0));
    assert!(!cache.over_budget());
}

#[test]
fn blocks_of_every_size_move_and_leave_nothing_behind() {
    let (queries, cache) = pair("sizes");
    let mut blocks = Vec::with_capacity(10_000);
    let query = queries.transient("query").unwrap();
    for (size, count) in [(8, 5000), (700, 3000), (40 * KIB, 50), (MIB, 3), (70 * MIB, 1)] {
        query.scope(|| blocks.extend((0..count).map(|_| block(size))));
    }
    let held = query.usage();
    query.close_into(&cache).unwrap();
    let to = cache.usage();
    assert_eq!((to.live_bytes, to.live_blocks), (held.live_bytes, held.live_blocks));
    assert_eq!(queries.usage().reserved_bytes, 0);
    drop(blocks);
    nmt::trim();
    assert_eq!((cache.usage().live_blocks, cache.usage().reserved_bytes), (0, 0));
}

#[test]
fn it_waits_for_the_last_handle_and_the_last_call_holds() {
    let (queries, cache) = pair("waits");
    let (query, other) = (queries.transient("query").unwrap(), cache.transient("other").unwrap());
    let stage = query.child("stage").unwrap();
    query.clone().close_into(&other).unwrap();
    query.close_into(&cache).unwrap();
    drop(other);
    assert!(row("waits/cache/other").is_none());
    let _late = stage.scope(|| block(100));
    assert_eq!((live(&queries), live(&cache)), (100, 0));
    drop(stage);
    assert_eq!((live(&queries), live(&cache)), (0, 100));
}

#[test]
fn it_waits_for_a_list_of_ranges_that_names_the_tag() {
    alone(|| {
        let (queries, cache) = pair("listed");
        let query = queries.transient("query").unwrap();
        nmt::vm::record_reserve(0x1000, 0x3000, &query).unwrap();
        let reserved = || [&queries, &cache].map(|tag| tag.usage().mapped_reserved_bytes);
        let ranges = nmt::vm::ranges();
        query.close_into(&cache).unwrap();
        assert_eq!(reserved(), [0x3000, 0]);
        drop(ranges);
        assert_eq!(reserved(), [0, 0x3000]);
    });
}

#[test]
fn a_transient_heir_stays_open_and_passes_the_memory_on() {
    let (queries, cache) = pair("chain");
    let [first, second] = [(); 2].map(|()| queries.transient("query").unwrap());
    let result = first.scope(|| block(MIB));
    first.clone().close_into(&second).unwrap();
    second.close_into(&cache).unwrap();
    assert_eq!(row("chain/queries/query").unwrap().transients().unwrap().open, 2);
    drop(first);
    assert_eq!((live(&queries), live(&cache)), (0, MIB));
    assert_eq!(queries.usage().peak_live_bytes, MIB as u64);
    // The ids are still taken, so new tags get none of the free.
    let next = [(); 40].map(|()| queries.transient("query").unwrap());
    let _blocks = next.each_ref().map(|query| query.scope(|| block(10)));
    drop(result);
    assert_eq!((next.each_ref().map(live), live(&cache)), ([10; 40], 0));
}

#[test]
fn wrong_heirs_are_errors_that_change_nothing() {
    // The list of ranges would keep other tests' transient tags open.
    alone(|| {
        let (queries, cache) = pair("wrong");
        let [a, b, c] = [(); 3].map(|()| queries.transient("query").unwrap());
        let _result = a.scope(|| block(100));
        let refuses = |from: &Tag, to: &Tag, kind, words| {
            let error = from.clone().close_into(to).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
        };
        refuses(&queries, &cache, ErrorKind::InvalidInput, "only a transient tag");
        refuses(&a, &a, ErrorKind::InvalidInput, "inside");
        refuses(&a, &a.child("stage").unwrap(), ErrorKind::InvalidInput, "inside");
        let own = nmt::vm::ranges().into_iter().find(|range| range.tag.name().starts_with("nmt/"));
        own.inspect(|range| refuses(&a, &range.tag, ErrorKind::ReservedTag, "nmt"));
        a.clone().close_into(&b.child("stage").unwrap()).unwrap();
        b.clone().close_into(&c).unwrap();
        refuses(&b, &a, ErrorKind::InvalidInput, "loop");
        refuses(&c, &a.child("stage").unwrap(), ErrorKind::InvalidInput, "loop");
        drop((a, b));
        assert_eq!(live(&c), 100);
        drop(c);
        assert!(row("wrong/queries/query").is_none());
        assert_eq!(live(&queries), 100);
    });
}

#[test]
fn a_chain_of_transient_heirs_is_limited_in_whichever_order_it_is_made() {
    let (queries, cache) = pair("long");
    for order in [Vec::from_iter(0..65), Vec::from_iter((0..65).rev())] {
        let tags = [(); 66].map(|()| queries.transient("query").unwrap());
        let link = |at: usize| tags[at].clone().close_into(&tags[at + 1]);
        order[..64].iter().for_each(|at| link(*at).unwrap());
        assert_eq!(link(order[64]).unwrap_err().kind(), ErrorKind::LimitReached);
        let result = tags[1].scope(|| block(100));
        tags[64].clone().close_into(&cache).unwrap();
        drop(tags);
        assert_eq!((live(&queries), live(&cache)), (0, 100));
        drop(result);
        assert_eq!(live(&cache), 0);
    }
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
#[test]
fn mappings_and_resident_pages_move() {
    // While it runs, `resident` would keep other tests' transient tags open.
    alone(|| {
        let (queries, cache) = pair("mapped");
        let query = queries.transient("query").unwrap();
        let region = nmt::vm::Region::reserve(8 * MIB, &query).unwrap();
        region.commit(0..MIB).unwrap();
        let _touched = query.scope(|| std::hint::black_box(vec![1u8; 4 * MIB]));
        query.close_into(&cache).unwrap();
        region.commit(0..2 * MIB).unwrap();
        assert_eq!(nmt::vm::lookup(region.as_ptr().addr()).unwrap().tag, cache);
        let to = cache.usage();
        assert_eq!((to.mapped_reserved_bytes, to.charged_bytes), (8 * MIB as u64, 6 * MIB as u64));
        let resident = nmt::resident().unwrap();
        assert!(resident.tag("mapped/cache").unwrap() >= 4 * MIB as u64);
        assert_eq!(resident.tag("mapped/queries").unwrap_or(0), 0);
        drop(region);
        assert_eq!((cache.usage().mapped_reserved_bytes, queries.usage().reserved_bytes), (0, 0));
    });
}

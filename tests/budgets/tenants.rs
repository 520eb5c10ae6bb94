//! Limits above more tags than a census is made for.

use crate::parked::Parked;
use crate::{KIB, MIB, NONE, block, eventually, limited, try_block};
use nmt::{Charge, Reclaimer, Tag};
use std::sync::{Arc, Barrier, Mutex};

fn tenants(parent: &Tag, count: usize) -> Vec<Tag> {
    Vec::from_iter((0..count).map(|number| parent.child(&number.to_string()).unwrap()))
}

/// It runs alone, since other tests' decay would publish for its threads meanwhile.
#[test]
fn a_refusal_counts_what_parked_threads_have_not_published() {
    crate::child::alone(|| {
        let (all, turn) = (limited("tenants/exact", NONE.hard(64 * MIB)), Barrier::new(2));
        let (tenants, apart) = (tenants(&all, 2_000), crate::tag("tenants/apart"));
        let blocks = Vec::from_iter(tenants.iter().map(|tenant| block(tenant, 8 * KIB)));
        let [too_much, all_the_room] = std::thread::scope(|scope| {
            scope.spawn(|| {
                drop(blocks);
                let _held = (block(&tenants[0], 1_000), block(&apart, 3_000));
                turn.wait();
                turn.wait();
            });
            turn.wait();
            let refused = try_block(&all, 128 * MIB).is_none().then(nmt::last_refusal).flatten();
            let fits = try_block(&all, 64 * MIB - 1_000).map(|it| it.capacity() as u64);
            turn.wait();
            [refused.map(|why| why.charged_bytes), fits]
        });
        assert_eq!((too_much, all_the_room), (Some(1_000), Some(64 * MIB - 1_000)));
    });
}

type Calls = Arc<Mutex<Vec<usize>>>;

/// Its reclaimer notes its number, and frees what it is asked for down to `floor`.
fn cache(tag: &Tag, number: usize, floor: u64, calls: &Calls) -> (Arc<Mutex<Charge>>, Reclaimer) {
    let (held, calls) = (Arc::new(Mutex::new(tag.charge(floor))), Arc::clone(calls));
    let shared = Arc::clone(&held);
    let reclaimer = tag.on_pressure(move |bytes| {
        calls.lock().unwrap().push(number);
        let mut held = shared.lock().unwrap();
        let left = held.bytes().saturating_sub(bytes).max(floor);
        held.resize(left);
    });
    (held, reclaimer.unwrap())
}

#[test]
fn the_largest_of_many_caches_is_called_however_they_change() {
    let (all, calls) = (crate::tag("tenants/largest"), Arc::new(Mutex::new(Vec::with_capacity(9))));
    let tenants = tenants(&all, 2_000);
    let caches = Vec::from_iter(tenants.iter().zip(0..).map(|(tag, n)| cache(tag, n, 0, &calls)));
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..50 {
        all.set_budget(NONE);
        for _ in 0..200 {
            caches[rng.usize(..caches.len())].0.lock().unwrap().resize(rng.u64(..1 << 40));
        }
        let largest = (0..caches.len()).max_by_key(|it| caches[*it].0.lock().unwrap().bytes());
        all.set_budget(NONE.hard(all.usage().charged_bytes));
        drop(nmt::reclaiming(|| all.try_charge(MIB)).unwrap());
        let called = Vec::from_iter(calls.lock().unwrap().drain(..));
        assert_eq!(called, [largest.unwrap()], "round {round}");
    }
}

#[test]
fn large_tags_with_nothing_to_give_are_called_last_until_they_grow() {
    let (all, calls) = (crate::tag("tenants/dry"), Arc::new(Mutex::new(Vec::with_capacity(999))));
    let tenants = tenants(&all, 500);
    let floor = |number| if number == 0 { 0 } else { 100 * MIB };
    let caches =
        Vec::from_iter(tenants.iter().zip(0..).map(|(it, n)| cache(it, n, floor(n), &calls)));
    caches[0].0.lock().unwrap().resize(3 * MIB);
    all.set_budget(NONE.hard(all.usage().charged_bytes));
    let take = || {
        let charge = nmt::reclaiming(|| all.try_charge(MIB));
        (charge, Vec::from_iter(calls.lock().unwrap().drain(..)))
    };
    let (first, second) = (take(), take());
    assert_eq!((first.1.len(), second.1), (500, vec![0]));
    drop(first.0);
    caches[7].0.lock().unwrap().resize(101 * MIB);
    let (third, fourth, fifth) = (take(), take(), take());
    assert_eq!((third.1, fourth.1), (vec![7], vec![7, 0]));
    assert!(fifth.0.is_err() && fifth.1.len() == 500);
}

#[test]
fn of_many_reclaimers_on_one_tag_the_last_to_free_is_called_first() {
    let (all, calls) = (crate::tag("tenants/one"), Arc::new(Mutex::new(Vec::with_capacity(999))));
    let caches = Vec::from_iter((0..500).map(|number| cache(&all, number, 0, &calls)));
    [400, 3].into_iter().for_each(|number| caches[number].0.lock().unwrap().resize(2 * MIB));
    all.set_budget(NONE.hard(4 * MIB));
    let take = || {
        let charge = nmt::reclaiming(|| all.try_charge(MIB)).unwrap();
        (charge, calls.lock().unwrap().drain(..).count())
    };
    assert_eq!([take(), take(), take(), take()].map(|it| it.1), [4, 1, 398, 1]);
}

#[test]
fn thousands_of_futures_end_in_order_of_size_and_let_their_tags_go() {
    let all = crate::tag("tenants/futures");
    let hold = |number: u64| {
        Parked::on(all.transient("query").unwrap(), async move {
            let _held = Tag::current().charge(MIB + number);
            std::future::pending().await
        })
    };
    let mut queries = Vec::from_iter((0..5_000).map(hold));
    all.set_budget(NONE.hard((0..2_000).map(|number| MIB + number).sum()));
    eventually(|| queries[2_000..].iter().all(Parked::is_woken));
    assert!(!queries[..2_000].iter().any(Parked::is_woken));
    assert!(queries.iter_mut().enumerate().all(|(n, it)| it.poll().is_some() == (n >= 2_000)));
    drop(queries);
    eventually(|| all.transient_children().is_empty());
}

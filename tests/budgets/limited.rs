//! `FutureExt::limited`.

use crate::parked::Parked;
use crate::{KIB, MIB, NONE, block, child, eventually, limited, tag};
use nmt::{FutureExt, Limit, Tag};

pub async fn grow(batches: u64) -> usize {
    let mut held = Vec::new();
    for _ in 0..batches {
        held.push(block(&Tag::current(), MIB));
        tokio::task::yield_now().await;
    }
    held.len()
}

#[tokio::test]
async fn ordinary_code_ends_at_the_first_boundary_past_its_limit() {
    let query = limited("limited/own", NONE.soft(MIB).hard(50 * MIB));
    assert_eq!(grow(40).limited(&query).await, Ok(40));
    let overrun = grow(200).limited(&query).await.unwrap_err();
    assert_eq!((overrun.tag.as_ref(), overrun.limit), (Some(&query), Limit::Hard));
    assert!(query.usage().peak_charged_bytes < 51 * MIB);
    // The runtime keeps a little for `yield_now`.
    assert!(query.usage().charged_bytes < KIB);

    // The last poll is a boundary too, and so is the first.
    assert!(async { block(&query, 51 * MIB) }.limited(&query).await.is_err());
    assert!(query.usage().charged_bytes < KIB);
    let _full = query.charge(51 * MIB);
    assert!(async { unreachable!("it was polled") }.limited(&query).await.is_err());
}

#[test]
fn the_largest_is_woken_and_ends_and_the_others_go_on() {
    let tenant = limited("limited/largest", NONE.hard(100 * MIB));
    let [mut small, mut large] = [20, 60].map(|mib| Parked::new(&tenant, mib * MIB));
    let mut last = Parked::new(&tenant, 40 * MIB);
    eventually(|| large.is_woken());
    assert_eq!((small.poll(), last.poll()), (None, None));
    assert_eq!(large.poll().unwrap().tag, Some(tenant.clone()));
    assert_eq!((small.poll(), last.poll()), (None, None));
    assert!(!small.is_woken() && !last.is_woken());
    assert_eq!(tenant.usage().charged_bytes, 60 * MIB);
}

#[test]
fn others_end_in_order_until_it_is_enough_though_none_is_being_polled() {
    child::alone(|| {
        let queries = tag("queries");
        let [mut a, mut b, mut c] = [10, 30, 20].map(|mib| Parked::new(&queries, mib * MIB));
        nmt::set_budget(NONE.hard(100 * MIB));
        let _elsewhere = tag("elsewhere").charge(80 * MIB);
        for next in [&mut b, &mut c] {
            eventually(|| next.is_woken());
            assert_eq!(a.poll(), None);
            assert_eq!(next.poll().unwrap().tag, None);
        }
        assert!(a.poll().is_none() && !a.is_woken());
    });
}

#[test]
fn a_chosen_future_goes_on_if_there_is_room_again() {
    let tenant = limited("limited/pardon", NONE.hard(10 * MIB));
    let mut query = Parked::new(&tenant, 5 * MIB);
    let spike = tenant.charge(6 * MIB);
    eventually(|| query.is_woken());
    drop(spike);
    assert_eq!(query.poll(), None);
}

#[test]
fn memory_that_lingers_is_waited_for_but_not_for_ever() {
    let tenant = limited("limited/linger", NONE.hard(50 * MIB));
    let [mut small, mut large] = [10, 1].map(|mib| Parked::new(&tenant, mib * MIB));
    let start = std::time::Instant::now();
    let _spawned = block(&large.tag, 45 * MIB);
    assert!(large.poll().is_some());
    eventually(|| small.is_woken());
    assert!(start.elapsed().as_secs() >= 5, "the next was chosen too soon");
    assert!(small.poll().is_some());
}

#[test]
fn what_a_closed_tag_leaves_behind_is_not_waited_for() {
    let tenant = limited("limited/survivors", NONE.hard(50 * MIB));
    let [mut small, mut large] = [10, 1].map(|mib| Parked::new(&tenant, mib * MIB));
    let _cached = block(&large.tag, 45 * MIB);
    assert!(large.poll().is_some());
    drop(large);
    assert!(small.poll().is_some());
}

#[test]
fn futures_that_share_a_tag_end_one_at_a_time() {
    let tenant = limited("limited/shared-tag", NONE.hard(100 * MIB));
    let queries = tenant.child("queries").unwrap();
    let hold = |_| {
        Parked::on(queries.clone(), async {
            let _held = block(&Tag::current(), 10 * MIB);
            std::future::pending().await
        })
    };
    let mut all = Vec::from_iter((0..8).map(hold));
    let _spike = tenant.charge(45 * MIB);
    all.retain_mut(|query| query.poll().is_none());
    assert_eq!((all.len(), tenant.over_budget()), (5, false));
}

#[test]
fn an_inner_runaway_ends_and_not_the_future_around_it() {
    let tenant = limited("limited/nested", NONE.hard(100 * MIB));
    let mut session = Parked::new(&tenant, 10 * MIB);
    let mut query = Parked::new(&session.tag, 20 * MIB);
    let _spawned = block(&query.tag, 80 * MIB);
    assert!(session.poll().is_none() && query.poll().is_some() && session.poll().is_none());

    // A limit of its own ends it, whoever holds the memory.
    session.tag.set_budget(NONE.hard(50 * MIB));
    assert_eq!(session.poll().unwrap().tag, Some(session.tag));
}

#[test]
fn a_future_that_is_never_polled_shields_no_other() {
    let tenant = limited("limited/stuck", NONE.hard(50 * MIB));
    let [mut small, _stuck] = [10, 30].map(|mib| Parked::new(&tenant, mib * MIB));
    let _spike = tenant.charge(15 * MIB);
    eventually(|| small.is_woken());
    assert!(small.poll().is_some());
}

#[test]
fn a_limit_of_zero_cancels_a_listed_query_and_its_tag_is_let_go() {
    let queries = tag("limited/cancel");
    let [mut small, mut large] = [100, 200].map(|bytes| Parked::new(&queries, bytes));
    queries.transient_children()[0].0.set_budget(NONE.hard(0));
    eventually(|| large.is_woken());
    assert!(large.poll().is_some() && small.poll().is_none());
    drop(large.tag);
    eventually(|| queries.transient_children().len() == 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_runaway_among_a_thousand_ends_alone() {
    let tenant = limited("limited/crowd", NONE.hard(200 * MIB));
    let (finish, finished) = tokio::sync::watch::channel(false);
    let spawn = |_| {
        let mut finished = finished.clone();
        let work = async move {
            let _held = block(&Tag::current(), 100 * KIB);
            finished.wait_for(|it| *it).await.is_ok()
        };
        tokio::spawn(work.limited(&tenant.transient("query").unwrap()))
    };
    let crowd = Vec::from_iter((0..1000).map(spawn));
    let runaway = tokio::spawn(grow(1000).limited(&tenant.transient("query").unwrap()));
    assert_eq!(runaway.await.unwrap().unwrap_err().tag, Some(tenant));
    finish.send(true).unwrap();
    for query in crowd {
        assert_eq!(query.await.unwrap(), Ok(true));
    }
}

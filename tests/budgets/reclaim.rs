//! `Tag::on_pressure` and `reclaiming`.

use crate::{KIB, MIB, NONE, block, eventually, limited, tag, try_block};
use nmt::{Reclaimer, Tag};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Pages of 1 MiB, and what its reclaimer was asked for.
struct Cache {
    tag: Tag,
    pages: Arc<Mutex<Vec<Vec<u8>>>>,
    asked: Arc<Mutex<Vec<u64>>>,
    reclaimer: Reclaimer,
}

impl Cache {
    fn new(parent: &Tag, name: &str, mib: usize) -> Cache {
        let tag = parent.child(name).unwrap();
        let pages = Arc::new(Mutex::new(Vec::from_iter((0..mib).map(|_| block(&tag, MIB)))));
        let asked = Arc::new(Mutex::new(Vec::with_capacity(1000)));
        let (shared, log) = (Arc::clone(&pages), Arc::clone(&asked));
        let reclaimer = tag.on_pressure(move |bytes| {
            log.lock().unwrap().push(bytes);
            let mut pages = shared.lock().unwrap();
            let keep = pages.len().saturating_sub(bytes.div_ceil(MIB) as usize);
            pages.truncate(keep);
        });
        Cache { tag, pages, asked, reclaimer: reclaimer.unwrap() }
    }

    fn mib(&self) -> usize {
        self.pages.lock().unwrap().len()
    }

    fn asked(&self) -> Vec<u64> {
        self.asked.lock().unwrap().clone()
    }
}

fn reserve(tag: &Tag, bytes: u64) -> Result<Vec<u8>, ()> {
    nmt::reclaiming(|| try_block(tag, bytes).ok_or(()))
}

#[test]
fn a_soft_limit_calls_the_largest_first_and_stops_under_the_limit() {
    let db = limited("reclaim/soft", NONE.soft(100 * MIB));
    let [small, large] = [("small", 20), ("large", 50)].map(|it| Cache::new(&db, it.0, it.1));
    let apart = Cache::new(&tag("reclaim"), "apart", 60);
    let mut query = db.charge(40 * MIB);
    eventually(|| !db.over_budget());
    assert_eq!((large.asked(), small.asked()), (vec![10 * MIB], vec![]));
    query.resize(95 * MIB);
    eventually(|| !db.over_budget());
    assert_eq!((large.mib(), small.mib(), apart.mib()), (0, 5, 60));
}

#[test]
fn pressure_that_comes_during_a_call_goes_to_the_largest_again() {
    for (name, budget) in [("soft", NONE.soft(100 * MIB)), ("hard", NONE.hard(100 * MIB))] {
        let db = limited(&format!("reclaim/again/{name}"), budget);
        let (small, large) = (Cache::new(&db, "small", 20), db.child("large").unwrap());
        let (mut held, mut newcomer) = (large.charge(70 * MIB), db.charge(0));
        let _reclaimer = large.on_pressure(move |bytes| {
            newcomer.resize(5 * MIB);
            held.resize(held.bytes() - bytes);
        });
        let _query = nmt::reclaiming(|| db.try_charge(20 * MIB)).unwrap();
        eventually(|| large.usage().charged_bytes + small.tag.usage().charged_bytes == 75 * MIB);
        assert_eq!((large.usage().charged_bytes, small.asked()), (55 * MIB, vec![]), "{name}");
    }
}

#[test]
fn a_limit_that_is_passed_already_is_served_and_a_dropped_reclaimer_is_not_called() {
    let db = limited("reclaim/late", NONE.soft(2 * MIB));
    let dropped = Cache::new(&db, "dropped", 2);
    drop(dropped.reclaimer);
    let cache = Cache::new(&db, "cache", 1);
    eventually(|| !db.over_budget());
    assert_eq!((cache.mib(), dropped.tag.usage().live_bytes), (0, 2 * MIB));
}

#[test]
fn reclaimers_may_allocate_panic_do_nothing_and_drop_themselves() {
    let db = tag("reclaim/unruly");
    let (idle, calls) = (db.child("idle").unwrap(), Arc::new(AtomicU64::new(0)));
    let (_largest, counted) = (idle.charge(50 * MIB), Arc::clone(&calls));
    let _idle = idle.on_pressure(move |_| {
        assert_eq!(std::thread::current().name(), Some("nmt-reclaim"));
        drop((block(&Tag::current(), MIB), nmt::report()));
        counted.fetch_add(1, Relaxed);
    });
    let _panics = idle.on_pressure(|_| std::panic::resume_unwind(Box::new(())));
    let own = Arc::new(Mutex::new(None));
    let shared = Arc::clone(&own);
    *own.lock().unwrap() = idle.on_pressure(move |_| drop(shared.lock().unwrap().take())).ok();
    let cache = Cache::new(&db, "cache", 10);

    let start = std::time::Instant::now();
    db.set_budget(NONE.soft(40 * MIB));
    eventually(|| cache.mib() == 0 && Arc::strong_count(&own) == 1 && calls.load(Relaxed) > 1);
    std::thread::sleep(Duration::from_millis(500));
    assert!(calls.load(Relaxed) <= 10 + start.elapsed().as_secs(), "{calls:?} calls");
}

#[test]
fn reclaiming_frees_the_shortfall_under_the_limit_that_refused() {
    let db = limited("reclaim/hard", NONE.hard(100 * MIB));
    let (cache, query) = (Cache::new(&db, "cache", 80), db.transient("query").unwrap());
    assert!(try_block(&query, 40 * MIB).is_none());
    let _rows = reserve(&query, 40 * MIB).unwrap();
    assert_eq!((cache.asked(), cache.mib()), (vec![20 * MIB], 60));
    let _charge = nmt::reclaiming(|| query.try_charge(10 * MIB)).unwrap();
    assert_eq!(cache.mib(), 50);

    // Nothing is evicted for the query's own limit, for what can never fit, or for another error.
    query.set_budget(NONE.hard(55 * MIB));
    assert!(reserve(&query, 10 * MIB).is_err() && reserve(&db, 101 * MIB).is_err());
    assert_eq!(nmt::last_refusal().unwrap().tag, Some(db.clone()));
    let mut calls = 0;
    let fail = || {
        calls += 1;
        Err::<(), _>("no memory was asked for")
    };
    assert!(nmt::reclaiming(fail).is_err());
    assert_eq!((calls, cache.mib()), (1, 50));

    assert!(reserve(&db, 60 * MIB).is_err());
    assert_eq!((cache.mib(), nmt::last_refusal().unwrap().charged_bytes), (0, 50 * MIB));
}

#[test]
fn reclaiming_serves_a_closure_of_many_steps_that_starts_afresh_each_time() {
    let db = limited("reclaim/steps", NONE.hard(100 * MIB));
    let cache = Cache::new(&db, "cache", 95);
    let build = || (0..160).map(|_| try_block(&db, 256 * KIB)).collect::<Option<Vec<_>>>();
    // The list itself is outside the limit.
    let rows = nmt::reclaiming(|| build().ok_or(())).unwrap();
    assert!(rows.len() == 160 && cache.mib() >= 20, "{} MiB are left", cache.mib());
}

#[test]
fn reclaiming_ends_though_the_closure_refills_the_cache_or_a_reclaimer_reclaims() {
    let db = limited("reclaim/endless", NONE.hard(10 * MIB));
    let (cache, _pinned, inner) = (Cache::new(&db, "cache", 0), db.charge(8 * MIB), db.clone());
    let _nested = db.on_pressure(move |_| assert!(reserve(&inner, 5 * MIB).is_err())).unwrap();
    let refill = || {
        let page = try_block(&cache.tag, MIB);
        cache.pages.lock().unwrap().extend(page);
        try_block(&db, 5 * MIB).ok_or(())
    };
    assert!(nmt::reclaiming(refill).is_err());
}

#[test]
fn concurrent_requests_all_get_their_room() {
    let db = limited("reclaim/crowd", NONE.soft(190 * MIB).hard(200 * MIB));
    let _cache = Cache::new(&db, "cache", 190);
    let all = std::sync::Barrier::new(8);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let blocks = Vec::from_iter((0..10).map(|_| reserve(&db, 2 * MIB)));
                all.wait();
                assert!(blocks.iter().all(Result::is_ok));
            });
        }
    });
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
#[test]
fn no_thread_exists_before_the_first_reclaimer_and_a_forked_child_gets_its_own() {
    crate::child::alone(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (before, db) = (threads(), limited("db", NONE.soft(MIB)));
        drop(block(&db, 2 * MIB));
        assert_eq!(threads(), before);
        let _parents = Cache::new(&db, "parents", 0);
        assert_eq!(threads(), before + 1);
        let status = crate::common::process::forked(|| {
            let cache = Cache::new(&db, "childs", 3);
            eventually(|| cache.mib() == 1);
        });
        assert_eq!(status, 0);
    });
}

//! Tags on threads and pools.

use crate::{block, is_untagged, live, tag};
use nmt::Tag;
use rayon::prelude::*;
use std::sync::{Barrier, Mutex};

fn pool(default: &str) -> rayon::ThreadPool {
    let default = tag(default);
    let builder = rayon::ThreadPoolBuilder::new().num_threads(3);
    builder.start_handler(move |_| default.set_thread_default()).build().unwrap()
}

#[test]
fn a_closure_carries_the_tag_under_which_it_was_wrapped() {
    let request = tag("carried").transient("request").unwrap();
    let job = request.scope(|| nmt::in_current_tag(|| block(500)));
    let _held = std::thread::spawn(|| (job(), assert!(is_untagged()))).join().unwrap();
    assert_eq!(live(&request), 500);
    assert!(request.scope(|| std::thread::spawn(is_untagged)).join().unwrap());
}

#[test]
fn a_pools_default_holds_between_scopes() {
    let (pool, job) = (pool("default/pool"), tag("default/job"));
    let seen = pool.broadcast(|_| [Tag::current(), job.scope(Tag::current), Tag::current()]);
    assert_eq!(seen, vec![[tag("default/pool"), job, tag("default/pool")]; 3]);
}

#[test]
fn two_queries_on_one_pool_are_each_counted_exactly() {
    let (pool, start) = (pool("rayon/pool"), Barrier::new(2));
    let run = |size: usize| {
        let query = tag("rayon").transient("query").unwrap();
        let mut rows = vec![Vec::new(); 20_000];
        let (left, right) = rows.split_at_mut(19_900);
        let jobs = Mutex::new(right.iter_mut());
        start.wait();
        pool.install(|| left.par_iter_mut().for_each(|row| *row = query.scope(|| block(size))));
        pool.scope(|scope| {
            for _ in 0..100 {
                let fill = || *jobs.lock().unwrap().next().unwrap() = block(size);
                let job = query.scope(|| nmt::in_current_tag(fill));
                scope.spawn(|_| job());
            }
        });
        assert_eq!(live(&query), 20_000 * size);
    };
    std::thread::scope(|scope| [24, 100].map(|size| scope.spawn(move || run(size))).map(drop));
    assert!(pool.broadcast(|_| Tag::current()).iter().all(|it| it.name() == "rayon/pool"));
}

/// What docs/tags.md says escapes.
#[test]
fn a_bare_job_runs_under_whatever_its_worker_has_entered() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (mine, (send, seen)) = (tag("escape/mine"), std::sync::mpsc::channel());
    assert!(mine.scope(|| pool.install(is_untagged)), "the caller's tag stays behind");
    pool.install(|| {
        rayon::spawn(move || send.send(Tag::current()).unwrap());
        mine.scope(rayon::yield_now);
    });
    assert_eq!(seen.recv().unwrap(), mine, "a waiting worker runs others' jobs under its tag");
}

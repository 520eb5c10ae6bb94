//! On tokio: futures end where that helps or stops growth, and nowhere else.

use crate::limited::grow;
use crate::{KIB, MIB, NONE, block, limited};
use nmt::{FutureExt, Overrun, Reclaimer, Tag};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::sleep;

fn spawn<T: Send + 'static>(
    group: &Tag,
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<Result<T, Overrun>> {
    tokio::spawn(work.limited(&group.transient("query").unwrap()))
}

/// Queries that each hold a block and wait.
struct Lookups {
    finish: watch::Sender<bool>,
    queries: Vec<JoinHandle<Result<(), Overrun>>>,
}

impl Lookups {
    /// Each has its block, or has been ended, before the next starts.
    async fn start(group: &Tag, count: usize, bytes: u64) -> Lookups {
        let (finish, mut queries) = (watch::Sender::new(false), Vec::new());
        for _ in 0..count {
            let (mut finished, (ready, is_ready)) = (finish.subscribe(), oneshot::channel::<()>());
            queries.push(spawn(group, async move {
                let _held = block(&Tag::current(), bytes);
                drop(ready);
                finished.wait_for(|it| *it).await.unwrap();
            }));
            is_ready.await.unwrap_err();
        }
        Lookups { finish, queries }
    }

    /// How many were ended.
    async fn finish(self) -> usize {
        self.finish.send_replace(true);
        let outcomes = futures_util::future::join_all(self.queries).await;
        outcomes.into_iter().filter(|it| it.as_ref().unwrap().is_err()).count()
    }
}

type Pages = Arc<Mutex<Vec<Vec<u8>>>>;

/// Pages of 1 MiB, whose reclaimer takes `delay` for each call.
fn cache(group: &Tag, mib: usize, delay: Duration) -> (Tag, Pages, Reclaimer) {
    let tag = group.child("cache").unwrap();
    let pages = Arc::new(Mutex::new(Vec::from_iter((0..mib).map(|_| block(&tag, MIB)))));
    let shared = Arc::clone(&pages);
    let reclaimer = tag.on_pressure(move |bytes| {
        std::thread::sleep(delay);
        let mut pages = shared.lock().unwrap();
        let keep = pages.len().saturating_sub(bytes.div_ceil(MIB) as usize);
        pages.truncate(keep);
    });
    (tag, pages, reclaimer.unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lookups_outlive_an_import_that_is_slow_to_let_go() {
    // Ending the lookups would make up for the smaller import, but that is on its way out.
    for mib in [150, 98] {
        let group = limited(&format!("spared/import/{mib}"), NONE.hard(100 * MIB));
        let before = Lookups::start(&group, 50, 100 * KIB).await;
        let (let_go, wait) = mpsc::channel::<()>();
        let step = move || drop((block(&Tag::current(), mib * MIB), wait.recv()));
        let import = async { tokio::task::spawn_blocking(nmt::in_current_tag(step)).await };
        assert_eq!(spawn(&group, import).await.unwrap().unwrap_err().tag, Some(group.clone()));

        let during = Lookups::start(&group, 50, 100 * KIB).await;
        sleep(Duration::from_millis(700)).await;
        assert!(group.over_budget());
        assert_eq!((before.finish().await, during.finish().await), (0, 0), "{mib}");
        drop(let_go);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn idle_futures_outlive_a_cache_value_whose_reclaimer_is_slow() {
    // The larger futures hold enough to make up for the value.
    for bytes in [100, 70 * KIB] {
        let group = limited(&format!("spared/value/{bytes}"), NONE.hard(100 * MIB));
        let (tag, pages, _reclaimer) = cache(&group, 20, Duration::from_millis(300));
        let idle = Lookups::start(&group, 1_000, bytes).await;
        let value = block(&tag, 110 * MIB - group.usage().charged_bytes);
        pages.lock().unwrap().push(value);
        tokio::task::block_in_place(|| crate::eventually(|| !group.over_budget()));
        assert_eq!(idle.finish().await, 0, "{bytes}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_query_waits_for_the_room_that_a_cache_makes() {
    for millis in [0, 50] {
        let group = limited(&format!("spared/room/{millis}"), NONE.hard(100 * MIB));
        let _cache = cache(&group, 99, Duration::from_millis(millis));
        assert_eq!(spawn(&group, grow(60)).await.unwrap(), Ok(60));
        assert!(group.usage().peak_charged_bytes < 125 * MIB, "{:?}", group.usage());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_runaway_beside_a_full_cache_ends_alone() {
    for (name, mib) in [("yielding", 95), ("useless", 95), ("fixed", 95), ("overfull", 120)] {
        let group = limited(&format!("spared/runaway/{name}"), NONE.hard(100 * MIB));
        let idle = Lookups::start(&group, 20, 100 * KIB).await;
        let _yielding = (name == "yielding").then(|| cache(&group, 95, Duration::from_millis(5)));
        let _held = (name != "yielding").then(|| group.charge(mib * MIB));
        let _useless = (name == "useless").then(|| group.on_pressure(|_| {}).unwrap());
        assert!(spawn(&group, grow(1_000)).await.unwrap().is_err(), "{name}");
        assert!(group.usage().peak_charged_bytes < (mib + 30) * MIB, "{name}: {:?}", group.usage());
        assert_eq!(idle.finish().await, 0, "{name}");
    }
}

/// It runs alone, since it holds up all other reclaimers.
#[test]
fn a_reclaimer_that_hangs_shields_no_runaway() {
    crate::child::alone(|| {
        let group = limited("hung", NONE.hard(100 * MIB));
        let _hung = group.on_pressure(|_| std::thread::sleep(Duration::from_secs(1_000))).unwrap();
        let runaway = grow(1_000).limited(&group.transient("query").unwrap());
        assert!(tokio::runtime::Runtime::new().unwrap().block_on(runaway).is_err());
        assert!(group.usage().peak_charged_bytes < 110 * MIB);
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn small_futures_that_together_pass_the_limit_end() {
    // What else there is leaves them 10 MiB, or only their allowance of 2 MiB.
    for (others, room) in [(22, 10), (40, 2)] {
        let group = limited(&format!("spared/many/{others}"), NONE.hard(32 * MIB));
        let _others = group.charge(others * MIB);
        let many = Lookups::start(&group, 400, 128 * KIB).await;
        let fit = room * MIB / (128 * KIB);
        let count = || many.queries.iter().filter(|query| !query.is_finished()).count() as u64;
        tokio::task::block_in_place(|| crate::eventually(|| count() <= fit));
        let left = 400 - many.finish().await as u64;
        assert!(left + 3 >= fit, "{left} are left, and {fit} fit");
    }
}

//! What enforces a limit costs as much for each call with ten times the tenants.

use std::future::pending;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use cpu_time::ProcessTime;
use fastrand::Rng;
use nmt::{Budget, FutureExt, Reclaimer, Tag};

use crate::figure::{at_most, median, note};

/// The size of a cache's values, and of what a future holds.
const VALUE: usize = 4 << 10;

/// Returns the CPU time of a call, in microseconds, under a parent of so many tenants.
type Cost = fn(&Tag, usize) -> f64;

pub fn run() {
    let costs: [(&str, Cost); 4] = [
        ("an insert into a full cache through `reclaiming`", insert),
        ("a refusal", refusal),
        ("ending one limited future", ending),
        ("each reclaimer that is called for a soft limit", relief),
    ];
    let parents = [1_000, 10_000].map(|count| (Tag::named(&count.to_string()).unwrap(), count));
    for (what, cost) in costs {
        let round = |_| parents.each_ref().map(|(parent, count)| cost(parent, *count));
        let rounds: Vec<_> = (0..5).map(round).collect();
        let [few, many] = [0, 1].map(|it| median(rounds.iter().map(|round| round[it]).collect()));
        at_most(&format!("{what}, with 10,000 tenants against 1,000"), many / few, "×", 2.0);
        note("its CPU time with 1,000", few, "µs");
        note("with 10,000", many, "µs");
    }
}

/// All threads count, since nmt's own do part of the work. `work` returns how many calls it made.
fn micros_each(parent: &Tag, budget: Budget, work: impl FnOnce() -> u64) -> f64 {
    let start = ProcessTime::now();
    parent.set_budget(budget);
    let calls = work();
    let micros = 1e6 * start.elapsed().as_secs_f64();
    parent.set_budget(Budget::unlimited());
    micros / calls as f64
}

fn value() -> Vec<u8> {
    black_box(Vec::with_capacity(VALUE))
}

/// A tenant with four values, and a reclaimer.
struct Cache {
    tag: Tag,
    values: Arc<Mutex<Vec<Vec<u8>>>>,
    _reclaimer: Reclaimer,
}

static RECLAIMER_CALLS: AtomicU64 = AtomicU64::new(0);

fn caches(parent: &Tag, count: usize) -> Vec<Cache> {
    let cache = |number: usize| {
        let (tag, mut values) =
            (parent.child(&number.to_string()).unwrap(), Vec::with_capacity(64));
        tag.scope(|| values.resize_with(4, value));
        let values = Arc::new(Mutex::new(values));
        let shared = Arc::clone(&values);
        let reclaimer = tag.on_pressure(move |bytes| {
            RECLAIMER_CALLS.fetch_add(1, Relaxed);
            let mut values = shared.lock().unwrap();
            let keep = values.len().saturating_sub((bytes as usize).div_ceil(VALUE));
            values.truncate(keep);
        });
        Cache { tag, values, _reclaimer: reclaimer.unwrap() }
    };
    (0..count).map(cache).collect()
}

/// Times `call` on tenants at random, under a hard limit that their caches fill.
fn when_full(parent: &Tag, count: usize, call: fn(&Cache)) -> f64 {
    const CALLS: u64 = 5_000;
    let (caches, mut rng) = (caches(parent, count), Rng::with_seed(1));
    micros_each(parent, Budget::unlimited().hard(parent.usage().charged_bytes), || {
        (0..CALLS).for_each(|_| call(&caches[rng.usize(..count)]));
        CALLS
    })
}

fn insert(parent: &Tag, count: usize) -> f64 {
    when_full(parent, count, |cache| {
        let mut value = Vec::new();
        cache.tag.scope(|| nmt::reclaiming(|| value.try_reserve_exact(VALUE))).unwrap();
        cache.values.lock().unwrap().push(value);
    })
}

fn refusal(parent: &Tag, count: usize) -> f64 {
    when_full(parent, count, |cache| {
        let ask = || black_box(&mut Vec::<u8>::new()).try_reserve_exact(1 << 20);
        cache.tag.scope(|| nmt::fallible(ask)).unwrap_err();
    })
}

/// Half of what the caches hold must go.
fn relief(parent: &Tag, count: usize) -> f64 {
    let (_caches, before) = (caches(parent, count), RECLAIMER_CALLS.load(Relaxed));
    micros_each(parent, Budget::unlimited().soft(parent.usage().charged_bytes / 2), || {
        while parent.over_budget() {
            thread::sleep(Duration::from_millis(2));
        }
        RECLAIMER_CALLS.load(Relaxed) - before
    })
}

struct Task(usize, mpsc::Sender<usize>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        _ = self.1.send(self.0);
    }
}

/// Something else takes the room of one parked future after another.
fn ending(parent: &Tag, count: usize) -> f64 {
    const CALLS: u64 = 500;
    let (sender, woken) = mpsc::channel();
    let park = |number| {
        let hold = async {
            let _held = value();
            pending::<()>().await
        };
        let mut future = Box::pin(hold.limited(&parent.transient("query").unwrap()));
        let waker = Waker::from(Arc::new(Task(number, sender.clone())));
        let mut has_ended =
            move || future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        assert!(!has_ended());
        has_ended
    };
    let (mut futures, mut other): (Vec<_>, _) = ((0..count).map(park).collect(), parent.charge(0));
    micros_each(parent, Budget::unlimited().hard(parent.usage().charged_bytes), || {
        for _ in 0..CALLS {
            other.resize(other.bytes() + VALUE as u64);
            while !futures[woken.recv().unwrap()]() {}
        }
        CALLS
    })
}

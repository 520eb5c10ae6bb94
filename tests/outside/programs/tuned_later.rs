//! More programs on which the method was tuned: queues, waves, and buffers that grow in other ways.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet, VecDeque};
use std::fmt::Write;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::runtime::Runtime;

use crate::service::{Program, SECOND, bytes, c_function, each_tick};

pub const PROGRAMS: &[Program] = &[
    ("slow-consumer", Some("enqueue"), || pipeline(20)),
    ("waves", Some("index_order"), waves),
    ("random-failures", Some("keep_for_retry"), random_failures),
    ("growing-text", Some("audit"), growing_text),
    ("seen-ids", Some("is_new"), seen_ids),
    ("series", Some("observe"), series),
    ("listeners", Some("subscribe"), || listeners(false)),
    ("waiting-tasks", Some("watch"), || watchers(false)),
    ("c-list", Some("append_to_list"), c_list),
    ("c-buffer", Some("append_to_buffer"), c_buffer),
    ("copy-on-write", Some("add_route"), copy_on_write),
    ("after-a-while", Some("quarantine"), after_a_while),
    ("fast-consumer", None, || pipeline(40)),
    ("expiring", None, expiring),
    ("reloaded", None, reloaded),
    ("skewed-cache", None, skewed_cache),
    ("pool", None, pool),
    ("weak-listeners", None, || listeners(true)),
    ("ending-tasks", None, || watchers(true)),
    ("c-ring", None, c_ring),
    ("staged-start", None, staged_start),
    ("generations", None, generations),
    ("load-in-waves", None, load_in_waves),
    ("largest", None, largest),
];

/// Between 0 and 1, and back there every so many seconds.
fn wave(tick: u64, seconds: f64) -> f64 {
    (tick as f64 / SECOND as f64 / seconds * std::f64::consts::PI).sin().powi(2)
}

#[inline(never)]
fn enqueue(queue: &mpsc::Sender<Vec<u8>>) {
    queue.send(bytes(fastrand::usize(2000..6000))).unwrap();
}

fn pipeline(taken_each_tick: usize) {
    let (queue, jobs) = mpsc::channel();
    std::thread::spawn(move || each_tick(|_| jobs.try_iter().take(taken_each_tick).for_each(drop)));
    each_tick(|_| (0..26).for_each(|_| enqueue(&queue)));
}

#[inline(never)]
fn index_order(orders: &mut BTreeMap<u64, [u64; 40]>) {
    orders.insert(fastrand::u64(..), [0; 40]);
}

fn waves() {
    let mut orders = BTreeMap::new();
    each_tick(|tick| (0..(70.0 * wave(tick, 6.0)) as u32).for_each(|_| index_order(&mut orders)));
}

#[inline(never)]
fn keep_for_retry(failed: &mut VecDeque<Vec<u8>>) {
    failed.push_back(bytes(fastrand::usize(500_000..3_000_000)));
}

fn random_failures() {
    let mut failed = VecDeque::new();
    each_tick(|_| _ = (fastrand::u64(..2 * SECOND) == 0).then(|| keep_for_retry(&mut failed)));
}

#[inline(never)]
fn audit(log: &mut String, tick: u64) {
    writeln!(log, "{tick:>900}").unwrap();
}

fn growing_text() {
    let log = Arc::new(Mutex::new(String::new()));
    for _ in 0..2 {
        let log = log.clone();
        std::thread::spawn(move || {
            each_tick(|tick| (0..5).for_each(|_| audit(&mut log.lock().unwrap(), tick)))
        });
    }
    each_tick(|tick| audit(&mut log.lock().unwrap(), tick));
}

#[inline(never)]
fn is_new(seen: &mut HashSet<u128>) -> bool {
    black_box(seen.insert(fastrand::u128(..)))
}

fn seen_ids() {
    let mut seen = HashSet::new();
    each_tick(|_| (0..330).for_each(|_| _ = is_new(&mut seen)));
}

#[inline(never)]
fn observe(series: &mut HashMap<u32, Vec<[f64; 8]>>) {
    series.entry(fastrand::u32(..300) * fastrand::u32(..4)).or_default().push([0.0; 8]);
}

fn series() {
    let mut series = HashMap::new();
    each_tick(|_| (0..250).for_each(|_| observe(&mut series)));
}

struct Widget {
    _pixels: Vec<u8>,
    on_change: RefCell<Vec<Box<dyn Fn()>>>,
}

#[inline(never)]
fn subscribe(is_weak: bool) -> Rc<Widget> {
    let widget = Rc::new(Widget { _pixels: bytes(3500), on_change: RefCell::default() });
    let (weak, strong) = (Rc::downgrade(&widget), (!is_weak).then(|| widget.clone()));
    widget.on_change.borrow_mut().push(Box::new(move || _ = black_box((&weak, &strong))));
    widget
}

fn listeners(is_weak: bool) {
    let mut window = Vec::new();
    each_tick(|tick| {
        window.truncate(if tick % (2 * SECOND) == 0 { 0 } else { usize::MAX });
        window.extend((0..4).map(|_| subscribe(is_weak)));
    });
}

#[inline(never)]
fn watch(runtime: &Runtime, mut closing: tokio::sync::watch::Receiver<()>, has_timeout: bool) {
    runtime.spawn(async move {
        let mut state = [0u8; 1800];
        let patience = Duration::from_secs(if has_timeout { 4 } else { 1_000_000 });
        _ = tokio::time::timeout(patience, closing.changed()).await;
        black_box(&mut state);
    });
}

fn watchers(has_timeout: bool) {
    let (runtime, (_open, closing)) = (Runtime::new().unwrap(), tokio::sync::watch::channel(()));
    each_tick(|_| (0..7).for_each(|_| watch(&runtime, closing.clone(), has_timeout)));
}

fn c_list() {
    let append = c_function(c"append_to_list");
    each_tick(|tick| (0..if tick % 130 < 10 { 40 } else { 0 }).for_each(|_| append(6000)));
}

fn c_buffer() {
    let append = c_function(c"append_to_buffer");
    each_tick(|_| append(14_000));
}

#[inline(never)]
fn add_route(routes: &mut Arc<[u8]>) {
    *routes = [routes, &[0; 300_000][..]].concat().into();
}

fn copy_on_write() {
    let mut routes = Arc::from([]);
    each_tick(|tick| _ = (tick % 35 == 0).then(|| add_route(&mut routes)));
}

#[inline(never)]
fn quarantine(kept: &mut Vec<Box<[u8; 9000]>>) {
    kept.push(Box::new([0; 9000]));
}

fn after_a_while() {
    std::thread::spawn(reloaded);
    std::thread::spawn(expiring);
    let mut kept = Vec::new();
    each_tick(|tick| {
        (0..if tick > 9 * SECOND { 3 } else { 0 }).for_each(|_| quarantine(&mut kept))
    });
}

#[inline(never)]
fn expiring() {
    let mut sessions = HashMap::new();
    each_tick(|tick| {
        for _ in 0..6 {
            let end = tick + fastrand::u64(2 * SECOND..8 * SECOND);
            sessions.insert(fastrand::u64(..), (end, bytes(12_000)));
        }
        if tick % (2 * SECOND) == 0 {
            sessions.retain(|_, (end, _)| *end > tick);
        }
    });
}

#[inline(never)]
fn reloaded() {
    let mut rules = Vec::new();
    each_tick(|tick| {
        if tick % (6 * SECOND) == 0 {
            rules = black_box(Vec::from_iter((0..fastrand::u32(300..360)).map(|_| bytes(50_000))));
        }
    });
}

fn skewed_cache() {
    let (mut pages, mut by_use) = (HashMap::new(), BTreeMap::new());
    let mut clock = 0;
    each_tick(|_| {
        for _ in 0..12 {
            let key = (100_000f64).powf(fastrand::f64()) as u32;
            let (used, _) = pages.entry(key).or_insert_with(|| (0, bytes(16 << 10)));
            clock += 1;
            by_use.remove(&std::mem::replace(used, clock));
            by_use.insert(clock, key);
            if pages.len() > 1500 {
                pages.remove(&by_use.pop_first().unwrap().1);
            }
        }
    });
}

/// It keeps as many buffers as were ever in use at once.
fn pool() {
    let mut spare = Vec::new();
    each_tick(|_| {
        let count = (0..10).map(|_| fastrand::usize(..12)).sum();
        let busy =
            Vec::from_iter((0..count).map(|_| spare.pop().unwrap_or_else(|| bytes(256 << 10))));
        spare.extend(busy);
    });
}

fn c_ring() {
    let replace = c_function(c"replace_in_ring");
    each_tick(|_| (0..3).for_each(|_| replace(fastrand::usize(10_000..50_000))));
}

fn staged_start() {
    let mut tables = Vec::new();
    each_tick(|tick| {
        if [1, 3, 5, 8].map(|at| at * SECOND).contains(&tick) {
            tables.extend((0..100).map(|_| bytes(70_000)));
        }
    });
}

/// A cache of two halves, of which the older is dropped when the younger is full.
fn generations() {
    let mut halves = [HashMap::new(), HashMap::new()];
    each_tick(|_| {
        halves[0].extend((0..8).map(|_| (fastrand::u64(..), bytes(7000))));
        if halves[0].len() >= 2200 {
            halves[1] = std::mem::take(&mut halves[0]);
        }
    });
}

fn load_in_waves() {
    let mut clients = VecDeque::new();
    each_tick(|tick| {
        clients.push_back(bytes(64 << 10));
        clients.pop_front();
        clients.resize_with(50 + (350.0 * wave(tick, 13.0)) as usize, || bytes(64 << 10));
    });
}

/// It keeps the best so far, which change ever more rarely.
fn largest() {
    let mut best = BinaryHeap::new();
    each_tick(|_| {
        best.extend((0..5).map(|_| (Reverse(fastrand::u64(..)), bytes(30_000))));
        while best.len() > 700 {
            best.pop();
        }
    });
}

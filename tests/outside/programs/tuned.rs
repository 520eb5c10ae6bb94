//! The programs on which the method was tuned. Most leaks are of about 1 MiB a second.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::rc::Rc;

use crate::service::{Program, SECOND, bytes, c_function, each_tick};

pub const PROGRAMS: &[Program] = &[
    ("steady", Some("remember"), steady),
    ("bursty", Some("import"), bursty),
    ("vec", Some("log_event"), vec),
    ("map", Some("count_visit"), map),
    ("map-of-texts", Some("open_session"), map_of_texts),
    ("cycle", Some("link"), cycle),
    ("tasks", Some("read_buffer"), tasks),
    ("c", Some("parse_and_forget"), c),
    ("one-in-twenty", Some("decode"), one_in_twenty),
    ("beside-cache-and-spikes", Some("remember"), beside_cache_and_spikes),
    ("idle", None, || {}),
    ("table", None, table),
    ("full-cache", None, full_cache),
    ("queue-cache", None, || queue_cache(4 * SECOND)),
    ("slow-cache", None, slow_cache),
    ("full-map", None, full_map),
    ("past-spike", None, past_spike),
    ("spikes", None, spikes),
    ("churn", None, churn),
    ("batches", None, batches),
];

#[inline(never)]
fn remember() {
    (0..10).for_each(|_| std::mem::forget(bytes(2000)));
}

fn steady() {
    each_tick(|_| remember());
}

#[inline(never)]
fn import(kept: &mut Vec<Vec<u8>>) {
    (0..200).for_each(|_| kept.push(bytes(20_000)));
}

fn bursty() {
    let mut kept = Vec::new();
    each_tick(|tick| _ = (tick % (4 * SECOND) == SECOND).then(|| import(&mut kept)));
}

#[inline(never)]
fn log_event(log: &mut Vec<[u64; 32]>, tick: u64) {
    log.push([tick; 32]);
}

fn vec() {
    let mut log = Vec::new();
    each_tick(|tick| (0..60).for_each(|_| log_event(black_box(&mut log), tick)));
}

#[inline(never)]
fn count_visit(visits: &mut HashMap<u64, [u64; 15]>, key: u64) {
    visits.entry(key).or_default()[0] += 1;
}

fn map() {
    let mut visits = HashMap::new();
    each_tick(|_| (0..80).for_each(|_| count_visit(&mut visits, fastrand::u64(..))));
}

#[inline(never)]
fn open_session(sessions: &mut HashMap<String, Vec<u8>>) {
    sessions.insert(format!("session {}", fastrand::u64(..)), bytes(400));
}

fn map_of_texts() {
    let mut sessions = HashMap::new();
    each_tick(|_| (0..40).for_each(|_| open_session(&mut sessions)));
}

struct Node(RefCell<Option<Rc<Node>>>, [u8; 1000]);

#[inline(never)]
fn link() {
    let parent = Rc::new(Node(RefCell::new(None), [0; 1000]));
    let child = Rc::new(Node(RefCell::new(Some(parent.clone())), parent.1));
    *black_box(&parent).0.borrow_mut() = Some(child);
}

fn cycle() {
    each_tick(|_| (0..10).for_each(|_| link()));
}

#[inline(never)]
fn read_buffer() -> Vec<u8> {
    black_box(bytes(8192))
}

fn tasks() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    each_tick(|_| {
        for hangs in [true, false, true, false, false] {
            runtime.spawn(async move {
                let buffer = read_buffer();
                if hangs {
                    std::future::pending::<()>().await;
                }
                drop(buffer);
            });
        }
    });
}

fn c() {
    let parse = c_function(c"parse_and_forget");
    each_tick(|_| (0..10).for_each(|_| parse(2000)));
}

#[inline(never)]
fn decode() -> Vec<u8> {
    black_box(bytes(20_000))
}

fn one_in_twenty() {
    each_tick(|_| {
        let mut frames = Vec::from_iter((0..20).map(|_| decode()));
        std::mem::forget(frames.swap_remove(fastrand::usize(..20)));
    });
}

fn beside_cache_and_spikes() {
    std::thread::spawn(|| queue_cache(2 * SECOND));
    std::thread::spawn(spikes);
    steady();
}

fn table() {
    let mut table = BTreeMap::new();
    each_tick(|tick| _ = (tick < 5 * SECOND).then(|| table.insert(tick, bytes(100_000))));
}

fn full_cache() {
    let mut cache = HashMap::new();
    each_tick(|_| {
        for _ in 0..20 {
            cache.entry(fastrand::u32(..2000)).or_insert_with(|| bytes(10_000));
        }
    });
}

#[inline(never)]
fn queue_cache(ticks: u64) {
    let mut cache = VecDeque::new();
    each_tick(|tick| {
        cache.extend((0..10).map(|_| bytes(10_000)));
        cache.drain(..if tick < ticks { 0 } else { 10 });
    });
}

/// It takes longer to turn over than anybody watches.
fn slow_cache() {
    let mut cache = VecDeque::from_iter((0..4000).map(|_| bytes(10_000)));
    each_tick(|_| {
        cache.drain(..2);
        cache.extend((0..2).map(|_| bytes(10_000)));
    });
}

fn full_map() {
    let (mut visits, mut order) = (HashMap::new(), VecDeque::new());
    each_tick(|_| {
        for key in std::iter::repeat_with(|| fastrand::u64(..)).take(100) {
            count_visit(&mut visits, key);
            order.push_back(key);
            if order.len() > 25_000 {
                visits.remove(&order.pop_front().unwrap());
            }
        }
    });
}

fn past_spike() {
    let mut rows = Vec::new();
    each_tick(|tick| match tick / SECOND {
        4..14 => rows.push(bytes(80_000)),
        _ => rows.clear(),
    });
}

fn spikes() {
    let mut rows = Vec::new();
    each_tick(|tick| match tick % (3 * SECOND) {
        0..25 => rows.extend((0..10).map(|_| bytes(100_000))),
        _ => rows.clear(),
    });
}

fn churn() {
    let mut slots = vec![Vec::new(); 500];
    each_tick(|_| {
        (0..40).for_each(|_| slots[fastrand::usize(..500)] = bytes(fastrand::usize(..100_000)))
    });
}

fn batches() {
    let mut batch = Vec::new();
    each_tick(|tick| {
        batch.push(bytes(60_000));
        batch.truncate((tick % (7 * SECOND)) as usize);
    });
}

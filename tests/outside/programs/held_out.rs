//! The programs on which the method was judged. They were written after it was fixed, so whoever
//! tunes it on them must write new ones for the figure in the manual.

use std::cell::RefCell;
use std::collections::{BTreeSet, BinaryHeap, HashMap, LinkedList, VecDeque};
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};

use crate::service::{Program, SECOND, bytes, c_function, each_tick};

pub const PROGRAMS: &[Program] = &[
    ("labels", Some("intern"), || labels(u64::MAX)),
    ("undo", Some("snapshot"), || undo(usize::MAX)),
    ("checkpoints", Some("checkpoint"), checkpoints),
    ("timers", Some("schedule"), || timers(1_000_000)),
    ("samples", Some("record_latency"), || latencies(usize::MAX)),
    ("peers", Some("note_peer"), peers),
    ("trees", Some("grow_tree"), || trees(true)),
    ("permits", Some("start_upload"), || uploads(true)),
    ("unread", Some("publish"), unread),
    ("c-errors", Some("open_and_sometimes_fail"), c_errors),
    ("speeding-up", Some("retain_trace"), speeding_up),
    ("few-labels", None, || labels(1500)),
    ("short-undo", None, || undo(12)),
    ("firing-timers", None, || timers(6)),
    ("reservoir", None, || latencies(150_000)),
    ("freed-trees", None, || trees(false)),
    ("returned-permits", None, || uploads(false)),
    ("compaction", None, compaction),
    ("backlog", None, backlog),
    ("lazy-tables", None, lazy_tables),
    ("c-statements", None, c_statements),
    ("double-buffer", None, double_buffer),
];

#[inline(never)]
fn intern(labels: &mut BTreeSet<&'static str>, id: u64) {
    let label = format!("{id:>1200}");
    if !labels.contains(&*label) {
        labels.insert(label.leak());
    }
}

fn labels(distinct: u64) {
    let mut labels = BTreeSet::new();
    each_tick(|_| (0..12).for_each(|_| intern(&mut labels, fastrand::u64(..distinct))));
}

#[inline(never)]
fn snapshot(history: &mut LinkedList<Vec<u8>>) {
    history.push_back(bytes(fastrand::usize(200_000..600_000)));
}

fn undo(depth: usize) {
    let mut history = LinkedList::new();
    each_tick(|_| {
        if fastrand::u8(..20) == 0 {
            snapshot(&mut history);
        }
        if history.len() > depth {
            history.pop_front();
        }
    });
}

#[inline(never)]
fn checkpoint() {
    let pages = Vec::from_iter((0..400).map(|_| bytes(32 << 10)));
    std::thread::sleep(Duration::from_millis(300));
    pages.into_iter().step_by(5).for_each(std::mem::forget);
}

fn checkpoints() {
    each_tick(|tick| _ = (tick % 160 == 40).then(checkpoint));
}

#[inline(never)]
fn schedule(timers: &mut BinaryHeap<(i64, [u64; 20])>, due: u64) {
    timers.push((-(due as i64), [0; 20]));
}

fn timers(seconds: u64) {
    let mut timers = BinaryHeap::new();
    each_tick(|tick| {
        (0..fastrand::u32(40..100)).for_each(|_| schedule(&mut timers, tick + seconds * SECOND));
        while timers.peek().is_some_and(|first| -first.0 < tick as i64) {
            timers.pop();
        }
    });
}

#[inline(never)]
fn record_latency(latencies: &mut VecDeque<[f32; 12]>) {
    latencies.extend([[1.0; 12]; 430]);
}

fn latencies(most: usize) {
    let mut latencies = VecDeque::new();
    each_tick(|_| {
        record_latency(black_box(&mut latencies));
        latencies.drain(..latencies.len().saturating_sub(most));
    });
}

#[inline(never)]
fn note_peer(shards: &mut [HashMap<u64, [u8; 200]>]) {
    let address = fastrand::u64(..);
    shards[address as usize % shards.len()].insert(address, [0; 200]);
}

fn peers() {
    std::thread::spawn(compaction);
    let mut shards = vec![HashMap::new(); 4];
    each_tick(|_| (0..55).for_each(|_| note_peer(&mut shards)));
}

#[derive(Default)]
struct Element {
    text: RefCell<Vec<u8>>,
    links: RefCell<Vec<Rc<Element>>>,
}

#[inline(never)]
fn grow_tree(knows_parent: bool) -> Rc<Element> {
    let root = Rc::new(Element::default());
    for _ in 0..fastrand::u8(5..30) {
        let child = Rc::new(Element::default());
        child.text.replace(bytes(3000));
        child.links.borrow_mut().extend(knows_parent.then(|| root.clone()));
        root.links.borrow_mut().push(child);
    }
    root
}

fn trees(has_cycles: bool) {
    let mut open = vec![Rc::default(); 120];
    each_tick(|tick| open[tick as usize % 120] = grow_tree(has_cycles && tick % 3 == 0));
}

#[inline(never)]
fn start_upload() -> Vec<u8> {
    black_box(bytes(17_000))
}

fn uploads(loses_permits: bool) {
    let (runtime, permits) =
        (tokio::runtime::Runtime::new().unwrap(), Arc::new(Semaphore::new(150)));
    each_tick(|_| {
        let permits = permits.clone();
        runtime.spawn(async move {
            let (_body, permit) = (start_upload(), permits.acquire().await.unwrap());
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..4000))).await;
            if loses_permits {
                permit.forget();
            }
        });
    });
}

#[inline(never)]
fn publish(subscribers: &[mpsc::UnboundedSender<[u8; 512]>]) {
    subscribers.iter().for_each(|subscriber| subscriber.send([0; 512]).unwrap());
}

fn unread() {
    let (senders, mut receivers): (Vec<_>, Vec<_>) =
        (0..3).map(|_| mpsc::unbounded_channel()).unzip();
    each_tick(|_| {
        (0..25).for_each(|_| publish(&senders));
        receivers[1..].iter_mut().for_each(|receiver| while receiver.try_recv().is_ok() {});
    });
}

fn c_errors() {
    std::thread::spawn(c_statements);
    let open = c_function(c"open_and_sometimes_fail");
    each_tick(|_| (0..4).for_each(|_| open(24_000)));
}

#[inline(never)]
fn retain_trace(traces: &mut HashMap<u64, Box<[u8]>>) {
    traces.insert(fastrand::u64(..), vec![0; 2500].into());
}

fn speeding_up() {
    std::thread::spawn(lazy_tables);
    let mut traces = HashMap::new();
    each_tick(|tick| (0..(tick / 80).min(20)).for_each(|_| retain_trace(&mut traces)));
}

/// Small tables are merged into one, which drops what was overwritten.
#[inline(never)]
fn compaction() {
    let mut tables = vec![bytes(12 << 20)];
    each_tick(|tick| {
        if tick % 40 == 0 {
            tables.push(bytes(2 << 20));
        }
        if tables.len() > 8 {
            tables = vec![bytes(fastrand::usize(11 << 20..14 << 20))];
        }
    });
}

/// The consumer is away for some seconds, and then works the queue off.
fn backlog() {
    let mut queue = VecDeque::new();
    each_tick(|tick| {
        queue.extend((0..4).map(|_| bytes(15_000)));
        let taken = if (5..13).contains(&(tick / SECOND)) { 0 } else { 7 };
        queue.drain(..queue.len().min(taken));
    });
}

#[inline(never)]
fn lazy_tables() {
    let mut locales = vec![None; 14];
    each_tick(|tick| {
        if tick % 5 == 0 {
            locales[fastrand::usize(..14)].get_or_insert_with(|| bytes(1_500_000));
        }
    });
}

fn c_statements() {
    let prepare = c_function(c"cache_statement");
    each_tick(|_| (0..6).for_each(|_| prepare(18_000)));
}

/// The next index is built bit by bit, while the last one is in use.
fn double_buffer() {
    let (mut serving, mut building) = (Vec::new(), Vec::new());
    each_tick(|_| {
        building.push(bytes(90_000));
        if building.len() == 190 {
            serving = black_box(std::mem::take(&mut building));
        }
    });
}

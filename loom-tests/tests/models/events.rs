//! A subscriber that folds its events ends up with what `vm::ranges` lists.

use crate::scene::{tag, threads_with_heaps};
use nmt_loom::events::{Event, EventKind, Filter};
use nmt_loom::model::internals::{Closer, Subscriber};
use nmt_loom::model::{check, race};
use nmt_loom::{Tag, vm};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Every range is this long, and none has a neighbour.
const LEN: usize = 16;
/// Reserved by the last change, and last in a replay too.
const LAST: usize = 0x9000;

/// Whether each range is committed, by its start.
type Picture = BTreeMap<usize, bool>;

/// A tag with one reserved range.
fn pool() -> Tag {
    let pool = tag("pool");
    vm::record_reserve(0x1000, LEN, &pool).unwrap();
    vm::ranges();
    pool
}

fn storm(pool: &Tag) {
    vm::record_reserve(0x2000, LEN, pool).unwrap();
    vm::record_commit(0x2000, LEN).unwrap();
    vm::record_release(0x1000, LEN).unwrap();
    vm::record_reserve(LAST, LEN, pool).unwrap();
}

fn join(pool: &Tag, capacity: usize) -> (Subscriber, Closer) {
    Subscriber::join(Filter::all().tag(pool).with_existing(), capacity)
}

/// Folds events until it has heard of `LAST`. Also says whether any were lost.
fn fold((subscriber, closer): (Subscriber, Closer)) -> (Picture, bool) {
    let (mut picture, mut lost) = (Picture::new(), false);
    subscriber.deliver(|event: &Event| {
        let (before, expected) = match event.kind {
            EventKind::Reserved { start, .. } => (picture.insert(start, false), None),
            EventKind::Committed { start, .. } => (picture.insert(start, true), Some(false)),
            EventKind::Released { start, .. } => (picture.remove(&start), Some(false)),
            EventKind::Lost { .. } => return (picture, lost) = (Picture::new(), true),
            _ => panic!("nothing causes {event:?}"),
        };
        assert_eq!(before, expected, "a gap or a duplicate at {event:?}");
        if picture.contains_key(&LAST) {
            closer.close();
        }
    });
    (picture, lost)
}

fn truth(pool: &Tag) -> Picture {
    let ranges = vm::ranges().into_iter().filter(|range| range.tag == *pool);
    ranges.map(|range| (range.start, range.committed)).collect()
}

/// Fails if `Snapshot::take` lets go of the space lock between the copy and the joining.
#[test]
fn joining_in_a_storm() {
    check(3, || {
        let pool = pool();
        let [listener] = threads_with_heaps(&pool);
        let ((), folded) = race(|| storm(&pool), || listener.run(|| fold(join(&pool, 8))));
        assert_eq!(folded, (truth(&pool), false));
    });
}

/// Fails if `Snapshot::take` lets go of the space lock between the copy and the resuming.
#[test]
fn recovering_from_an_overflow() {
    static OVERFLOWED: AtomicBool = AtomicBool::new(false);
    check(3, || {
        let pool = pool();
        let [listener] = threads_with_heaps(&pool);
        let joined = listener.run(|| join(&pool, 1));
        let ((), (picture, lost)) = race(|| storm(&pool), || listener.run(|| fold(joined)));
        OVERFLOWED.fetch_or(lost, Relaxed);
        assert_eq!(picture, truth(&pool));
    });
    assert!(OVERFLOWED.load(Relaxed), "no execution filled the queue");
}

/// The subscriber is falling asleep as an event comes, and again as it is closed.
///
/// Fails if `Place::next` reads the bell after it has let go of the inboxes' lock.
#[test]
fn waking_a_subscriber() {
    check(4, || {
        let pool = pool();
        let (subscriber, closer) = Subscriber::join(Filter::all().tag(&pool), 8);
        let mut heard = 0;
        let commit_and_close = || {
            vm::record_commit(0x1000, LEN).unwrap();
            closer.close();
        };
        race(|| subscriber.deliver(|_| heard += 1), commit_and_close);
        assert_eq!(heard, 1);
    });
}

/// Were events let in after the close, a handler that causes them would keep the drop waiting.
///
/// Fails if `inbox::offer` does not look at `closing`.
#[test]
fn a_close_against_a_recovery() {
    check(3, || {
        let pool = pool();
        let [listener] = threads_with_heaps(&pool);
        let (subscriber, closer) = listener.run(|| join(&pool, 1));
        storm(&pool);
        let (closed, mut late) = (AtomicBool::new(false), 0);
        let close = || {
            closer.close();
            closed.store(true, Relaxed);
        };
        let handler = |event: &Event| match event.kind {
            EventKind::Lost { .. } if closed.load(Relaxed) => vm::record_commit(LAST, LEN).unwrap(),
            EventKind::Committed { start: LAST, .. } => late += 1,
            _ => {}
        };
        race(|| listener.run(|| subscriber.deliver(handler)), close);
        assert_eq!(late, 0);
    });
}

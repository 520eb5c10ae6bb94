//! The parts of nmt that models cannot reach through its public interface.
//!
//! The files that are named here are private to their parents, so they are compiled once more. None
//! of them has state that nmt's own copy would have to share.

#![allow(clippy::duplicate_mod)]

#[path = "../../../src/events/delivery.rs"]
mod delivery;
#[path = "../../../src/os/lock.rs"]
mod lock;
#[path = "../../../src/events/replay.rs"]
mod replay;

use super::{atomic, wait, wake_one};
use crate::Tag;
use crate::events::{Event, EventKind, Filter, Topic};
use crate::tracker::events::queue::{Queue, Seat};
use crate::tracker::space::SPACE;
use crate::tracker::tags::builtin;
use delivery::Courier;
use replay::Snapshot;
use std::ops::Range;

pub use crate::heap::model::*;

/// The shipped lock. Everywhere else the models have a stand-in for it.
pub struct ShippedLock(lock::Lock<()>);

impl ShippedLock {
    /// An open lock. It must not move once it has been used.
    pub const fn open() -> ShippedLock {
        ShippedLock(lock::Lock::new(()))
    }

    /// Runs `f` under the lock.
    pub fn hold(&self, f: impl FnOnce()) {
        let _guard = self.0.lock();
        f();
    }
}

/// A subscription without its thread, which the model provides.
pub struct Subscriber {
    seat: Seat,
    filter: Filter,
    existing: Snapshot,
}

/// Ends a subscription.
#[derive(Clone, Copy)]
pub struct Closer(Seat);

impl Subscriber {
    /// Joins as `events::subscribe` does, with room for `capacity` events.
    pub fn join(filter: Filter, capacity: usize) -> (Subscriber, Closer) {
        let mut queue = Some(Queue::new(filter.clone(), capacity));
        let replayed = filter.replays().then_some(&filter);
        let (existing, seat) = Snapshot::take(replayed, |it| Seat::join(it, &mut queue));
        let seat = seat.expect("a seat is free");
        (Subscriber { seat, filter, existing }, Closer(seat))
    }

    /// Does what the subscription's thread does, until it is closed.
    pub fn deliver(self, handler: impl FnMut(&Event)) {
        let mut courier = Courier::new(self.seat, self.filter, self.existing, handler);
        while courier.step().is_continue() {}
    }
}

impl Closer {
    /// Lets no more events in, and ends the delivery after those that wait.
    pub fn close(self) {
        self.0.close();
    }
}

/// How many records have gone into the bootstrap ledger, and how many it can hold.
pub fn ledger_use() -> (usize, usize) {
    let ledger = SPACE.lock().ledger_use();
    (ledger.used, ledger.capacity)
}

/// The number that the tag's blocks carry.
pub fn id_of(tag: &Tag) -> u32 {
    tag.id().bits()
}

/// The addresses of the gauges that an allocation under `tag` may move.
pub fn gauges_of(tag: &Tag) -> Vec<Range<usize>> {
    let nodes = tag.node().lineage().chain([&builtin::HEAP, &builtin::NMT]);
    let start = nodes.map(|node| (std::ptr::from_ref(&node.gauges).addr(), &node.gauges));
    start.map(|(start, gauges)| start..start + size_of_val(gauges)).collect()
}

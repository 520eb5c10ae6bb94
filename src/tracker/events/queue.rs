//! The subscribers' bounded queues.
//!
//! Emitters push into room that the subscriber allocated. When a queue is full they only count, until
//! the subscriber has drained it and taken a snapshot under the space lock.

#![allow(unsafe_code)]

use super::{Event, EventKind, Filter, Notice, RangeEffect};
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU32, AtomicU64};
use crate::os::{self, Extent, Lock};
use crate::tracker::Tag;
use crate::tracker::space::{Kind, SharedText, Space};
use crate::tracker::tags::{Node, builtin};
use std::collections::VecDeque;
use std::time::Instant;

pub(crate) const MAX_SUBSCRIPTIONS: usize = 64;

/// An event that waits. Dropping it may take locks, so only its subscriber does.
pub(crate) struct Waiting {
    time: Instant,
    kind: WaitingKind,
}

enum WaitingKind {
    Ready(EventKind),
    /// Its `Arc<str>` cannot be made inside the allocator.
    CodeAdded(Extent, SharedText, Kind),
}

impl Waiting {
    pub(crate) fn into_event(self) -> Event {
        let kind = match self.kind {
            WaitingKind::Ready(kind) => kind,
            WaitingKind::CodeAdded(extent, name, kind) => {
                let name = name.as_str().into();
                EventKind::CodeAdded { start: extent.start, len: extent.len(), name, kind }
            }
        };
        Event { time: self.time, kind }
    }

    /// `None` for a crossing of a tag that is about to close, since its limit is not its parent's.
    fn new(time: Instant, notice: &Notice) -> Option<Waiting> {
        let kind = match *notice {
            Notice::Range { effect, extent, node } => {
                let (start, len, tag) = (extent.start, extent.len(), Tag::nearest(node));
                match effect {
                    RangeEffect::Reserved => EventKind::Reserved { start, len, tag },
                    RangeEffect::Committed => EventKind::Committed { start, len, tag },
                    RangeEffect::Uncommitted => EventKind::Uncommitted { start, len, tag },
                    RangeEffect::Released => EventKind::Released { start, len, tag },
                    RangeEffect::Retagged { committed } => {
                        EventKind::Retagged { start, len, tag, committed }
                    }
                }
            }
            Notice::Remap { from, to, node } => {
                let (old_len, new_len, tag) = (from.len(), to.len(), Tag::nearest(node));
                EventKind::Remapped { from: from.start, old_len, to: to.start, new_len, tag }
            }
            Notice::CodeAdded { extent, code } => {
                let kind = WaitingKind::CodeAdded(extent, code.name.share(), code.kind);
                return Some(Waiting { time, kind });
            }
            Notice::CodeMoved { from, to, .. } => {
                EventKind::CodeMoved { from: from.start, to, len: from.len() }
            }
            Notice::CodeRemoved { extent, .. } => {
                EventKind::CodeRemoved { start: extent.start, len: extent.len() }
            }
            Notice::CacheReset { thread, reason, bytes } => {
                EventKind::CacheReset { thread, reason, bytes }
            }
            Notice::Budget { node, limit, limit_bytes, charged_bytes, over } => {
                let tag =
                    if node.is(&builtin::PROCESS) { None } else { Some(Tag::try_share(node)?) };
                EventKind::BudgetCrossed { tag, limit, limit_bytes, charged_bytes, over }
            }
            Notice::Failure { node, size, over_budget } => {
                EventKind::AllocationFailed { size, tag: Tag::nearest(node), over_budget }
            }
        };
        Some(Waiting { time, kind: WaitingKind::Ready(kind) })
    }
}

/// One subscriber's queue. It is made and dropped outside every lock.
pub(crate) struct Queue {
    filter: Filter,
    waiting: VecDeque<Waiting>,
    /// Events that passed the filter, lost ones included.
    offered: u64,
    lost: u64,
    asleep: bool,
    closing: bool,
}

impl Queue {
    pub(crate) fn new(filter: Filter, capacity: usize) -> Queue {
        let waiting = VecDeque::with_capacity(capacity);
        Queue { filter, waiting, offered: 0, lost: 0, asleep: false, closing: false }
    }
}

/// What a subscriber does next.
pub(crate) enum Step {
    Deliver(Waiting),
    /// The queue is drained, and events were lost: take a snapshot and `resume`.
    Recover,
    Stop,
}

/// A place in the table of subscribers, from `join` until `leave`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat(usize);

/// A set of seats.
#[derive(Clone, Copy)]
pub(super) struct Audience(u64);

impl Audience {
    pub(super) const NOBODY: Audience = Audience(0);
}

static QUEUES: Lock<[Option<Queue>; MAX_SUBSCRIPTIONS]> =
    Lock::new([const { None }; MAX_SUBSCRIPTIONS]);
/// The seats in use. It changes under `QUEUES`, and `join` holds the space lock too, so emitters
/// that hold either see it right; others race with the subscribing anyway.
static TAKEN: AtomicU64 = AtomicU64::new(0);
/// What each subscriber sleeps on. It changes under `QUEUES`, which orders the data.
static BELLS: [AtomicU32; MAX_SUBSCRIPTIONS] = [const { AtomicU32::new(0) }; MAX_SUBSCRIPTIONS];

pub(super) fn offer(notice: &Notice, also: Audience) {
    if TAKEN.load(Relaxed) == 0 {
        return;
    }
    let mut queues = QUEUES.lock();
    let time = Instant::now();
    for (seat, queue) in queues.iter_mut().enumerate() {
        let Some(queue) = queue else { continue };
        if queue.closing || !queue.filter.passes(notice, also.0 >> seat & 1 == 1) {
            continue;
        }
        if queue.lost > 0 || queue.waiting.len() == queue.waiting.capacity() {
            queue.lost += 1;
        } else {
            let Some(event) = Waiting::new(time, notice) else { continue };
            queue.waiting.push_back(event);
            Seat(seat).ring(queue);
        }
        queue.offered += 1;
    }
}

pub(super) fn followers(node: &'static Node) -> Audience {
    if TAKEN.load(Relaxed) == 0 {
        return Audience::NOBODY;
    }
    let queues = QUEUES.lock();
    let follows = |queue: &Option<Queue>| queue.as_ref().is_some_and(|it| it.filter.follows(node));
    Audience(queues.iter().rfold(0, |set, queue| set << 1 | u64::from(follows(queue))))
}

impl Seat {
    /// Takes the queue out of `queue` if there is a seat. Holding the space lock ties the first
    /// event to a snapshot.
    pub(crate) fn join(_: &Space, queue: &mut Option<Queue>) -> Option<Seat> {
        let mut queues = QUEUES.lock();
        let seat = queues.iter().position(Option::is_none)?;
        queues[seat] = queue.take();
        TAKEN.store(TAKEN.load(Relaxed) | 1 << seat, Relaxed);
        Some(Seat(seat))
    }

    pub(crate) fn leave(self) -> Option<Queue> {
        let mut queues = QUEUES.lock();
        TAKEN.store(TAKEN.load(Relaxed) & !(1 << self.0), Relaxed);
        queues[self.0].take()
    }

    fn with<R>(self, f: impl FnOnce(&mut Queue) -> R) -> Option<R> {
        QUEUES.lock()[self.0].as_mut().map(f)
    }

    fn ring(self, queue: &mut Queue) {
        if std::mem::take(&mut queue.asleep) {
            BELLS[self.0].fetch_add(1, Relaxed);
            os::wake_one(&BELLS[self.0]);
        }
    }

    /// Waits until there is something to do.
    pub(crate) fn next(self) -> Step {
        loop {
            let step = self.with(|queue| match queue.waiting.pop_front() {
                Some(event) => Ok(Step::Deliver(event)),
                None if queue.lost > 0 => Ok(Step::Recover),
                None if queue.closing => Ok(Step::Stop),
                None => {
                    queue.asleep = true;
                    Err(BELLS[self.0].load(Relaxed))
                }
            });
            match step.unwrap_or(Ok(Step::Stop)) {
                Ok(step) => return step,
                Err(silent) => os::wait(&BELLS[self.0], silent),
            }
        }
    }

    /// Lets events in again, from the snapshot on that the caller takes. Returns how many were lost.
    pub(crate) fn resume(self, _: &Space) -> u64 {
        self.with(|queue| std::mem::take(&mut queue.lost)).unwrap_or(0)
    }

    /// How many events have passed the filter.
    pub(crate) fn offered(self) -> u64 {
        self.with(|queue| queue.offered).unwrap_or(0)
    }

    /// Lets no more events in, and makes `next` say `Stop` after the queue and any recovery.
    pub(crate) fn close(self) {
        self.with(|queue| {
            queue.closing = true;
            self.ring(queue);
        });
    }
}

pub(crate) fn before_fork() {
    QUEUES.hold_for_fork();
}

/// # Safety
/// It follows [`before_fork`] on the same thread.
pub(crate) unsafe fn after_fork(in_child: bool) {
    // SAFETY: by the caller's promise.
    unsafe { QUEUES.release_after_fork() };
    if in_child {
        // Nobody reads these queues here, and dropping them would call the allocator.
        (0..MAX_SUBSCRIPTIONS).for_each(|seat| std::mem::forget(Seat(seat).leave()));
    }
}

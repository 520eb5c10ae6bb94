//! A subscriber's end of its inbox.

use super::event::{Event, EventKind};
use super::filter::Filter;
use crate::os::Extent;
use crate::tracker::cells::text::SharedText;
use crate::tracker::code::{Kind, Placement};
use crate::tracker::nodes::builtin;
use crate::tracker::notices::inbox::{Inbox, Kept, Next, Place};
pub(crate) use crate::tracker::notices::inbox::{MAX_SUBSCRIPTIONS, after_fork, before_fork};
use crate::tracker::notices::{Notice, RangeEffect};
use crate::tracker::space::Space;
use crate::tracker::tags::Tag;
use std::time::{Duration, Instant};

/// An event that waits. Dropping it may take locks, so only its subscriber does.
pub(crate) struct Waiting {
    time: Instant,
    kind: WaitingKind,
    placement: Option<Placement>,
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
        Event { time: self.time, kind, placement: self.placement }
    }

    /// Takes over the references of a notice.
    fn new(Kept { time, notice, thread, name, placement }: Kept) -> Option<Waiting> {
        let kind = match notice {
            Notice::Range { effect, extent, node } => {
                let (start, len, tag) = (extent.start, extent.len(), Tag::adopt(node));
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
                let (old_len, new_len, tag) = (from.len(), to.len(), Tag::adopt(node));
                EventKind::Remapped { from: from.start, old_len, to: to.start, new_len, tag }
            }
            Notice::CodeAdded { extent, code } => {
                let kind = WaitingKind::CodeAdded(extent, name?, code.kind);
                return Some(Waiting { time, kind, placement });
            }
            Notice::CodeMoved { from, to, .. } => {
                EventKind::CodeMoved { from: from.start, to, len: from.len() }
            }
            Notice::CodeRemoved { extent, .. } => {
                EventKind::CodeRemoved { start: extent.start, len: extent.len() }
            }
            Notice::CacheReset { reason, bytes } => EventKind::CacheReset { thread, reason, bytes },
            Notice::Budget { node, limit, limit_bytes, charged_bytes, over } => {
                let tag = if node.is(&builtin::PROCESS) { None } else { Some(Tag::adopt(node)) };
                EventKind::BudgetCrossed { tag, limit, limit_bytes, charged_bytes, over }
            }
            Notice::Failure { node, size, over_budget } => {
                EventKind::AllocationFailed { size, tag: Tag::adopt(node), over_budget }
            }
        };
        Some(Waiting { time, kind: WaitingKind::Ready(kind), placement })
    }
}

/// An inbox that is not in the table of subscribers. It is made and dropped outside every lock.
pub(crate) struct Queue(Option<Inbox>);

impl Queue {
    pub(crate) fn new(filter: Filter, capacity: usize) -> Queue {
        let inbox = Inbox::new(filter.interest(), capacity);
        // The filter's handle keeps its tag open, until the drop below takes it over.
        std::mem::forget(filter);
        Queue(Some(inbox))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(inbox) = self.0.take() {
            inbox.waiting.into_iter().map(Waiting::new).for_each(drop);
            drop(inbox.interest.subtree.map(Tag::adopt));
        }
    }
}

/// What a subscriber does next.
pub(crate) enum Step {
    Deliver(Waiting),
    /// The queue is drained, and events were lost: take a snapshot and `resume`.
    Recover,
    /// The queue was empty.
    LookAgain,
    Stop,
}

/// A place in the table of subscribers, from `join` until `leave`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat(Place);

impl Seat {
    /// Takes the queue out of `queue` if the table has room. The caller takes its snapshot under the
    /// same hold of the space lock, so the first event follows it with no gap.
    pub(crate) fn join(_: &Space, queue: &mut Option<Queue>) -> Option<Seat> {
        let place = Place::join(&mut queue.as_mut()?.0)?;
        *queue = None;
        Some(Seat(place))
    }

    pub(crate) fn leave(self) -> Option<Queue> {
        self.0.leave().map(|inbox| Queue(Some(inbox)))
    }

    /// What there is to do. If there is nothing, it waits for that for `patience` at most.
    pub(crate) fn next(self, patience: Duration) -> Step {
        match self.0.next(patience) {
            Next::Deliver(kept) => {
                Waiting::new(kept).map_or_else(|| self.next(patience), Step::Deliver)
            }
            Next::LookAgain => Step::LookAgain,
            Next::Recover => Step::Recover,
            Next::Stop => Step::Stop,
        }
    }

    /// Lets events in again, from the snapshot on that the caller takes. Returns how many were lost.
    pub(crate) fn resume(self, _: &Space) -> u64 {
        self.0.resume()
    }

    /// How many events have passed the filter.
    pub(crate) fn offered(self) -> u64 {
        self.0.offered()
    }

    /// Lets no more events in, and makes `next` say `Stop` after the queue and any recovery.
    pub(crate) fn close(self) {
        self.0.close();
    }
}

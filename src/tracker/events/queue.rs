//! A subscriber's end of its inbox.

use super::event::{Event, EventKind};
use super::filter::Filter;
use crate::tracker::cells::text::SharedText;
use crate::tracker::nodes::builtin;
use crate::tracker::notices::inbox::{Inbox, Kept};
pub(crate) use crate::tracker::notices::inbox::{
    MAX_SUBSCRIPTIONS, Seat, Step, after_fork, before_fork,
};
use crate::tracker::notices::{Notice, RangeEffect};
use crate::tracker::space::Space;
use crate::tracker::tags::Tag;

impl Kept {
    /// Takes over the references of the notice. It allocates only for the name of code.
    pub(crate) fn into_event(self) -> Event {
        let Kept { time, notice, thread, name, placement } = self;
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
                let name = name.as_ref().map_or("", SharedText::as_str).into();
                EventKind::CodeAdded {
                    start: extent.start,
                    len: extent.len(),
                    name,
                    kind: code.kind,
                }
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
        Event { time, kind, placement }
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
            // A notice with a name holds no tag, and making its event would allocate.
            let nameless = inbox.waiting.into_iter().filter(|kept| kept.name.is_none());
            nameless.map(Kept::into_event).for_each(drop);
            drop(inbox.interest.subtree.map(Tag::adopt));
        }
    }
}

impl Seat {
    /// Takes the queue out of `queue` if the table has room. The caller takes its snapshot under the
    /// same hold of the space lock, so the first event follows it with no gap.
    pub(crate) fn join(_: &Space, queue: &mut Option<Queue>) -> Option<Seat> {
        Seat::occupy(&mut queue.as_mut()?.0).inspect(|_| *queue = None)
    }

    pub(crate) fn leave(self) -> Option<Queue> {
        self.vacate().map(|inbox| Queue(Some(inbox)))
    }

    /// Lets events in again, from the snapshot on that the caller takes. Returns how many were lost.
    pub(crate) fn resume(self, _: &Space) -> u64 {
        self.take_lost()
    }
}

use std::{sync::Arc, time::Instant};

use nmt::events::{Event, EventKind, Filter, ResetReason, Subscription, Topic, subscribe};
use nmt::{Error, Limit, Tag, code::Kind};

use crate::{Debug, Hash, Plain};

fields! { Event { time: Instant, kind: EventKind } }
implements!(Event: Plain + Clone + Debug + PartialEq + Eq);

fields! { EventKind::Reserved { start: usize, len: usize, tag: Tag } }
fields! { EventKind::Committed { start: usize, len: usize, tag: Tag } }
fields! { EventKind::Uncommitted { start: usize, len: usize, tag: Tag } }
fields! { EventKind::Released { start: usize, len: usize, tag: Tag } }
fields! { EventKind::Retagged { start: usize, len: usize, tag: Tag, committed: bool } }
fields! { EventKind::Remapped { from: usize, old_len: usize, to: usize, new_len: usize, tag: Tag } }
fields! { EventKind::CodeAdded { start: usize, len: usize, name: Arc<str>, kind: Kind } }
fields! { EventKind::CodeMoved { from: usize, to: usize, len: usize } }
fields! { EventKind::CodeRemoved { start: usize, len: usize } }
fields! { EventKind::Lost { count: u64 } }
fields! { EventKind::CacheReset { thread: u64, reason: ResetReason, bytes: u64 } }
fields! { EventKind::BudgetCrossed {
    tag: Option<Tag>, limit: Limit, limit_bytes: u64, charged_bytes: u64, over: bool,
} }
fields! { EventKind::AllocationFailed { size: usize, tag: Tag, over_budget: bool } }
implements!(EventKind: Plain + Clone + Debug + PartialEq + Eq);

const _: fn() -> Filter = Filter::all;
const _: fn(Filter) -> Filter = Filter::with_existing;
const _: fn(Filter, &[Topic]) -> Filter = Filter::topics;
const _: fn(Filter, &[Kind]) -> Filter = Filter::code_kinds;
const _: fn(Filter, &Tag) -> Filter = Filter::tag;
implements!(Filter: Plain + Clone + Debug);

variants! { ResetReason { ThreadExit, Trim, Crowded, OutOfMemory } }
implements!(ResetReason: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash);

const _: &[Topic] = Topic::RANGES;
const _: &[Topic] = Topic::CODE;
variants! { Topic {
    Reserved, Committed, Uncommitted, Released, Retagged, Remapped, CodeAdded, CodeMoved,
    CodeRemoved, CacheReset, BudgetCrossed, AllocationFailed,
} }
implements!(Topic: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash);

const _: fn(&Subscription) = Subscription::flush;
implements!(Subscription: Send + Sync + Unpin + Debug);

fn generic(callback: impl FnMut(&Event) + Send + 'static) -> Result<Subscription, Error> {
    subscribe(Filter::all(), callback)
}

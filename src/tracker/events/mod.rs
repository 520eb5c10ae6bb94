//! The one path of events: from an emission point to the probes and to each subscriber's queue.
//!
//! Emitting allocates nothing, drops no handle and waits for no handler.

mod event;
mod filter;
#[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
mod probes;
pub(crate) mod queue;

pub use event::{Event, EventKind, ResetReason};
pub use filter::{Filter, Topic};

use super::space::Code;
use super::tags::{self, Node};
use super::{Limit, TagId};
use crate::os::Extent;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeEffect {
    Reserved,
    Committed,
    Uncommitted,
    Released,
    Retagged { committed: bool },
}

/// An event as the allocator knows it. Its tag cannot close, nor its name go, while it is emitted.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    Range { effect: RangeEffect, extent: Extent, node: &'static Node },
    Remap { from: Extent, to: Extent, node: &'static Node },
    CodeAdded { extent: Extent, code: Code },
    CodeMoved { from: Extent, to: usize, code: Code },
    CodeRemoved { extent: Extent, code: Code },
    CacheReset { thread: u64, reason: ResetReason, bytes: u64 },
    Budget { node: &'static Node, limit: Limit, limit_bytes: u64, charged_bytes: u64, over: bool },
    Failure { node: &'static Node, size: usize, over_budget: bool },
}

pub(crate) fn emit(notice: Notice) {
    emit_also_to(notice, queue::Audience::NOBODY);
}

fn emit_also_to(notice: Notice, audience: queue::Audience) {
    #[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
    probes::fire(&notice);
    queue::offer(&notice, audience);
}

/// Emits a notice about the open tag that `id` counts for. The caller holds no stripe.
pub(super) fn emit_for(id: TagId, notice: impl FnOnce(&'static Node) -> Notice) {
    tags::with_node(id, |node| emit(notice(node)));
}

/// Those who follow either tag hear of it. The caller holds the space lock, so nobody subscribes
/// between the two steps.
pub(super) fn emit_retag(extent: Extent, from: TagId, to: TagId, committed: bool) {
    let (from, audience) = tags::with_node(from, |node| (node.id(), queue::followers(node)));
    let effect = RangeEffect::Retagged { committed };
    tags::with_node(to, |node| {
        // A closed tag's memory counted for its heir already.
        if node.id() != from {
            emit_also_to(Notice::Range { effect, extent, node }, audience);
        }
    });
}

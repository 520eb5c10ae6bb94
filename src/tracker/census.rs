//! Reading the exact figures of a subtree, without allocating.

use super::counts::not_negative;
use super::shard::{MAX_LAG, Shard};
use super::tags::registry::{self, Registry};
use super::tags::{Node, builtin, stripe};
use super::{Counts, Tag, Usage, space};

/// What the census found for one node.
pub(crate) struct Entry {
    pub node: &'static Node,
    /// Without descendants, and without peaks.
    pub own: Usage,
    /// `own`, and the transient tags below it. Without peaks.
    pub with_transients: Usage,
    pub total: Usage,
}

#[derive(Default)]
struct Subtree {
    total: Usage,
    lent: u64,
    shards: u64,
}

/// Visits `top` and its descendants, children first, and returns the total of `top`.
///
/// `visit` runs under the registry's lock, so it must not allocate.
pub(crate) fn take(_: &Registry, top: &'static Node, visit: &mut dyn FnMut(&Entry)) -> Usage {
    if top.is(&builtin::NMT) || top.is(&builtin::HEAP) {
        // What is left for `nmt/heap` is known only once every borrower has been read.
        let mut found = Usage::default();
        walk(&builtin::PROCESS, 0, &mut |entry| {
            if entry.node.is(top) {
                found = entry.total;
            }
        });
        return found;
    }
    walk(top, 0, visit).total
}

/// `lent` is what the nodes visited so far have borrowed from `nmt/heap`.
fn walk(node: &'static Node, lent: u64, visit: &mut dyn FnMut(&Entry)) -> Subtree {
    let (figures, shards) = read(node);
    let mut own = figures.usage();
    if node.is(&builtin::HEAP) {
        own.reserved_bytes = own.reserved_bytes.saturating_sub(lent);
        own.committed_bytes = own.committed_bytes.saturating_sub(lent);
    }
    let mut subtree = Subtree { total: own, lent: not_negative(figures.lent), shards };
    let mut with_transients = own;
    let lends = |child: &&Node| child.is(&builtin::NMT) || child.is(&builtin::HEAP);
    for child in node.children().filter(|it| !lends(it)).chain(node.children().filter(lends)) {
        let below = walk(child, lent + subtree.lent, visit);
        subtree.total.include(&below.total);
        if child.id().is_transient() {
            with_transients.include(&below.total);
        }
        subtree.lent += below.lent;
        subtree.shards += below.shards;
    }
    node.gauges.show_peaks(&mut subtree.total, subtree.shards * MAX_LAG);
    visit(&Entry { node, own, with_transients, total: subtree.total });
    subtree
}

/// A node's own figures, and the number of its shards.
fn read(node: &Node) -> (Counts, u64) {
    let _stripe = stripe(node.id()).lock();
    let sum = |part: fn(&Shard) -> Counts| {
        Shard::all_of(node).fold(Counts::ZERO, |mut sum, shard| {
            sum += &part(shard);
            sum
        })
    };
    let mut figures = node.settled.get();
    let mut freed = sum(Shard::freed);
    let mut allocated = sum(Shard::allocated);
    // Blocks that came and went between the two sums look live. That is much only if this thread
    // was preempted there, so another try helps. The last one errs low, to keep it out of peaks.
    for tries_left in (0..4).rev() {
        let freed_later = sum(Shard::freed);
        if freed_later.freed_bytes.wrapping_sub(freed.freed_bytes) <= MAX_LAG / 2 {
            break;
        }
        freed = freed_later;
        if tries_left > 0 {
            allocated = sum(Shard::allocated);
        }
    }
    figures += &freed;
    figures += &allocated;
    (figures, Shard::all_of(node).count() as u64)
}

/// The usage of `node` with its descendants. The caller holds no lock.
pub(crate) fn usage(node: &'static Node) -> Usage {
    registry::locked(|registry| take(registry, node, &mut |_| {}))
}

/// Takes away every shard's credit for allocations.
#[cfg(feature = "profile")]
pub(crate) fn revoke_credit() {
    registry::locked(|registry| {
        take(registry, &builtin::PROCESS, &mut |entry| {
            let _stripe = stripe(entry.node.id()).lock();
            Shard::all_of(entry.node).for_each(Shard::revoke);
        })
    });
}

impl Tag {
    /// The figures of this tag with its descendants. It does not allocate.
    ///
    /// It reads every thread's counters for the subtree, so prefer [`Tag::over_budget`] in a loop.
    pub fn usage(&self) -> Usage {
        space::catch_up();
        usage(self.node())
    }
}

//! Reading the exact figures of a subtree, without allocating.

use super::counting::shard::MAX_LAG;
use super::nodes::{Counts, Node, Side, Usage, builtin, not_negative};
use super::space;
use super::tags::Tag;
use super::tags::registry::{self, Registry};

/// What the census found for one node.
pub(crate) struct Entry<'a> {
    pub node: &'static Node,
    /// The whole name. That of the process is empty.
    pub name: &'a str,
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
pub(crate) fn take(
    registry: &Registry,
    top: &'static Node,
    visit: &mut dyn FnMut(&Entry),
) -> Usage {
    if top.is(&builtin::NMT) || top.is(&builtin::HEAP) {
        // What is left for `nmt/heap` is known only once every borrower has been read.
        let mut found = Usage::default();
        walk(registry, &builtin::PROCESS, 0, &mut |entry| {
            if entry.node.is(top) {
                found = entry.total;
            }
        });
        return found;
    }
    walk(registry, top, 0, visit).total
}

/// `lent` is what the nodes visited so far have borrowed from `nmt/heap`.
fn walk(
    registry: &Registry,
    node: &'static Node,
    lent: u64,
    visit: &mut dyn FnMut(&Entry),
) -> Subtree {
    let (figures, shards) = read(registry, node);
    let mut own = figures.usage();
    if node.is(&builtin::HEAP) {
        own.reserved_bytes = own.reserved_bytes.saturating_sub(lent);
        own.committed_bytes = own.committed_bytes.saturating_sub(lent);
    }
    let mut subtree = Subtree { total: own, lent: not_negative(figures.lent), shards };
    let mut with_transients = own;
    let lends = |child: &&Node| child.is(&builtin::NMT) || child.is(&builtin::HEAP);
    for child in
        registry.children(node).filter(|it| !lends(it)).chain(registry.children(node).filter(lends))
    {
        let below = walk(registry, child, lent + subtree.lent, visit);
        subtree.total.include(&below.total);
        if child.id().is_transient() {
            with_transients.include(&below.total);
        }
        subtree.lent += below.lent;
        subtree.shards += below.shards;
    }
    node.gauges.show_peaks(&mut subtree.total, subtree.shards * MAX_LAG);
    visit(&Entry { node, name: registry.name(node), own, with_transients, total: subtree.total });
    subtree
}

/// A node's own figures, and the number of its shards.
fn read(registry: &Registry, node: &'static Node) -> (Counts, u64) {
    if let Some(counts) = node.lock().counts_without_shards() {
        return (counts, 0);
    }
    let (mut freed, _) = node.sum(registry, Side::Freed);
    let (mut held, mut shards) = node.sum(registry, Side::Held);
    // Blocks that came and went between the two sums look live. That is much only if this thread
    // was preempted there, so another try helps. The last one errs low, to keep it out of peaks.
    for tries_left in (0..4).rev() {
        let (freed_later, _) = node.sum(registry, Side::Freed);
        if freed_later.freed_bytes.wrapping_sub(freed.freed_bytes) <= MAX_LAG / 2 {
            break;
        }
        freed = freed_later;
        if tries_left > 0 {
            (held, shards) = node.sum(registry, Side::Held);
        }
    }
    held += &freed;
    (held, shards)
}

/// The usage of `node` with its descendants. It takes the registry's lock.
pub(crate) fn usage(node: &'static Node) -> Usage {
    registry::locked(|registry| take(registry, node, &mut |_| {}))
}

/// The exact charged bytes on which the budget of `node` acts: those outside the `nmt` subtree.
pub(super) fn budgeted_bytes(node: &'static Node) -> u64 {
    let mut nmt = 0;
    let mut visit = |entry: &Entry| {
        if entry.node.is(&builtin::NMT) {
            nmt = entry.total.charged_bytes;
        }
    };
    let total = registry::locked(|registry| take(registry, node, &mut visit));
    total.charged_bytes.saturating_sub(nmt)
}

/// Takes away every shard's credit for allocations.
#[cfg(feature = "profile")]
pub(crate) fn revoke_credit() {
    registry::locked(|registry| {
        take(registry, &builtin::PROCESS, &mut |entry| {
            entry.node.walk_shards(&*registry, |shard| shard.allocated.revoke());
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

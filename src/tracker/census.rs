//! Reading the exact figures of a subtree, without allocating.
//!
//! This is the one definition of how shards and tags add up. The `nmt` command runs it on the tree
//! of another process.

use super::nodes::{Counts, Gauges, MAX_LAG, Node, Side, TagId, Usage, builtin, not_negative};
use super::space;
use super::tags::Tag;
use super::tags::registry::{self, Registry};

/// A tree of tags that does not change during a census.
pub(crate) trait Tree {
    type Node: Copy;

    fn id(&self, node: Self::Node) -> TagId;
    fn name(&self, node: Self::Node) -> &str;
    fn children(&self, node: Self::Node) -> impl Iterator<Item = Self::Node>;
    fn gauges(&self, node: Self::Node) -> &Gauges;
    /// The node's own figures, and the most bytes of them that its gauges may lack.
    fn read(&self, node: Self::Node) -> (Counts, u64);
}

impl Tree for Registry {
    type Node = &'static Node;

    fn id(&self, node: &'static Node) -> TagId {
        node.id()
    }

    fn name(&self, node: &'static Node) -> &str {
        Registry::name(self, node)
    }

    fn children(&self, node: &'static Node) -> impl Iterator<Item = &'static Node> {
        Registry::children(self, node)
    }

    fn gauges(&self, node: &'static Node) -> &Gauges {
        &node.gauges
    }

    fn read(&self, node: &'static Node) -> (Counts, u64) {
        if let Some(counts) = node.lock().counts_without_shards() {
            return (counts, 0);
        }
        let (counts, shards) = join_sides(|side| node.sum(self, side));
        (counts, shards * MAX_LAG)
    }
}

/// What the census found for one node.
pub(crate) struct Entry<'a, N = &'static Node> {
    pub node: N,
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
    lag: u64,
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
    add_up(registry, top, visit)
}

/// Like [`take`], in any tree, for a `top` that is not `nmt` or `nmt/heap`.
pub(crate) fn add_up<T: Tree>(
    tree: &T,
    top: T::Node,
    visit: &mut dyn FnMut(&Entry<T::Node>),
) -> Usage {
    walk(tree, top, 0, visit).total
}

/// `lent` is what the nodes visited so far have borrowed from `nmt/heap`.
fn walk<T: Tree>(
    tree: &T,
    node: T::Node,
    lent: u64,
    visit: &mut dyn FnMut(&Entry<T::Node>),
) -> Subtree {
    let (figures, lag) = tree.read(node);
    let mut own = figures.usage();
    if tree.id(node) == TagId::HEAP {
        own.reserved_bytes = own.reserved_bytes.saturating_sub(lent);
        own.committed_bytes = own.committed_bytes.saturating_sub(lent);
    }
    let mut subtree = Subtree { total: own, lent: not_negative(figures.lent), lag };
    let mut with_transients = own;
    let lends = |child: &T::Node| matches!(tree.id(*child), TagId::NMT | TagId::HEAP);
    let borrowers = tree.children(node).filter(|it| !lends(it));
    for child in borrowers.chain(tree.children(node).filter(lends)) {
        let below = walk(tree, child, lent.saturating_add(subtree.lent), visit);
        subtree.total.include(&below.total);
        if tree.id(child).is_transient() {
            with_transients.include(&below.total);
        }
        subtree.lent = subtree.lent.saturating_add(below.lent);
        subtree.lag = subtree.lag.saturating_add(below.lag);
    }
    tree.gauges(node).show_peaks(&mut subtree.total, subtree.lag);
    visit(&Entry { node, name: tree.name(node), own, with_transients, total: subtree.total });
    subtree
}

/// A node's own figures and the number of its shards, while other threads may be counting. `sum` adds
/// up one [`Side`] of all shards. Frees are read first, so that none is seen without its allocation.
pub(crate) fn join_sides(mut sum: impl FnMut(Side) -> (Counts, u64)) -> (Counts, u64) {
    let (mut freed, _) = sum(Side::Freed);
    let (mut held, mut shards) = sum(Side::Held);
    // A block that is allocated and freed between the two sums looks live. Many do only if this
    // thread was preempted there, so it tries again. The last try keeps the later frees with the
    // earlier allocations: a figure that is too low does less harm than one that raises a peak for
    // good.
    for tries_left in (0..4).rev() {
        let (freed_later, _) = sum(Side::Freed);
        if freed_later.freed_bytes.wrapping_sub(freed.freed_bytes) <= MAX_LAG / 2 {
            break;
        }
        freed = freed_later;
        if tries_left > 0 {
            (held, shards) = sum(Side::Held);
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

/// Puts the open transient children of `node` in `found`, if all fit in its capacity. Returns how many
/// there are.
pub(crate) fn transient_children(node: &'static Node, found: &mut Vec<(Tag, Usage)>) -> usize {
    registry::locked(|registry| {
        let children = || registry.children(node).filter(|child| child.id().is_transient());
        let count = children().count();
        if count <= found.capacity() - found.len() {
            let open = children().filter(|child| child.try_retain());
            found.extend(
                open.map(|child| (Tag::adopt(child), add_up(registry, child, &mut |_| {}))),
            );
        }
        count
    })
}

/// Closes the gate of every shard, so that each thread's next allocation takes the slow path.
#[cfg(feature = "sampling")]
pub(crate) fn revoke_credit() {
    revoke_credit_under(&builtin::PROCESS);
}

/// Closes the gate of every shard under `node`, which is open. It takes the registry's lock.
pub(super) fn revoke_credit_under(node: &'static Node) {
    registry::locked(|registry| {
        take(registry, node, &mut |entry| {
            entry.node.walk_shards(&*registry, |shard| shard.gate.set(0));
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

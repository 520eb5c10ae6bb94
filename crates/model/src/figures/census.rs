//! The one definition of how shards and tags add up, in this process or another. It allocates nothing.

use super::counts::{Counts, Side, not_negative};
use super::id::TagId;
use super::usage::Usage;

/// A tree of tags that does not change during a census.
pub trait Tree {
    type Node: Copy;

    fn id(&self, node: Self::Node) -> TagId;
    fn name(&self, node: Self::Node) -> &str;
    fn children(&self, node: Self::Node) -> impl Iterator<Item = Self::Node>;
    /// Fills in the peaks of `usage`, given that the gauges lag by at most `lag`.
    fn show_peaks(&self, node: Self::Node, usage: &mut Usage, lag: u64);
    /// The node's own figures, and the most bytes of them that its gauges may lack.
    fn read(&self, node: Self::Node) -> (Counts, u64);
}

/// What the census found for one node.
pub struct Entry<'a, N> {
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

/// Visits `top` and its descendants, children first, and returns the total of `top`. That must not be
/// `nmt` or `nmt/heap`, whose figures depend on all other tags.
pub fn add_up<T: Tree>(tree: &T, top: T::Node, visit: &mut dyn FnMut(&Entry<T::Node>)) -> Usage {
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
    tree.show_peaks(node, &mut subtree.total, subtree.lag);
    visit(&Entry { node, name: tree.name(node), own, with_transients, total: subtree.total });
    subtree
}

/// A node's own figures and the number of its shards, while other threads may be counting. `sum` adds
/// up one [`Side`] of all shards. Frees are read first, so that none is seen without its allocation.
pub fn join_sides(max_lag: u64, mut sum: impl FnMut(Side) -> (Counts, u64)) -> (Counts, u64) {
    let (mut freed, _) = sum(Side::Freed);
    let (mut held, mut shards) = sum(Side::Held);
    // A block that is allocated and freed between the two sums looks live. Many do only if this
    // thread was preempted there, so it tries again. The last try keeps the later frees with the
    // earlier allocations: a figure that is too low does less harm than one that raises a peak for
    // good.
    for tries_left in (0..4).rev() {
        let (freed_later, _) = sum(Side::Freed);
        if freed_later.freed_bytes.wrapping_sub(freed.freed_bytes) <= max_lag / 2 {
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

//! A map from disjoint extents to values, whose nodes come from a stock that the owner fills.
//!
//! The owner may *join* an entry to the one before it. The ends of a run of joined entries are found
//! in O(log n), however long it is.

use crate::os::{self, Extent};
use crate::tracker::cells::avl::{self, Stock, Subtree, Summary};

pub(super) type TreeNode<V> = avl::Node<Option<V>, Joins>;
type Branch<V> = Subtree<Option<V>, Joins>;

pub(super) struct Joins {
    /// Whether this entry is joined to the one before it.
    own: bool,
    /// Whether every entry of this subtree is.
    all: bool,
}

impl Summary for Joins {
    fn sum_up(&mut self, children: [Option<&Joins>; 2]) {
        self.all = self.own && children.iter().flatten().all(|child| child.all);
    }
}

impl<V> TreeNode<V> {
    pub(super) const fn blank() -> Self {
        TreeNode::with(None, Joins { own: false, all: false })
    }
}

pub(super) struct Tree<V: 'static> {
    root: Branch<V>,
    len: usize,
    stock: Stock<Option<V>, Joins>,
    stocked: usize,
}

impl<V: Copy> Tree<V> {
    pub(super) const ROOT_OFFSET: usize = memoffset::offset_of!(Self, root);
    pub(super) const LEN_OFFSET: usize = memoffset::offset_of!(Self, len);

    pub(super) const fn new() -> Self {
        Tree { root: None, len: 0, stock: Stock::new(), stocked: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How many insertions can follow.
    pub(super) fn stocked(&self) -> usize {
        self.stocked
    }

    pub(super) fn stock(&mut self, node: &'static mut TreeNode<V>) {
        self.stock.push(node);
        self.stocked += 1;
    }

    /// The first entry that ends after `address`.
    pub(super) fn next(&self, address: usize) -> Option<(Extent, V)> {
        avl::next(&self.root, address).and_then(|node| Some((node.extent, node.item?)))
    }

    /// The entry that holds `address`.
    pub(super) fn at(&self, address: usize) -> Option<(Extent, V)> {
        self.next(address).filter(|(extent, _)| extent.start <= address)
    }

    /// The whole entries that overlap `extent`.
    pub(super) fn overlapping(&self, extent: Extent) -> impl Iterator<Item = (Extent, V)> {
        std::iter::successors(self.next(extent.start), |(last, _)| self.next(last.end))
            .take_while(move |(entry, _)| entry.start < extent.end && !extent.is_empty())
    }

    /// The run of joined entries that holds `address`, which must lie in an entry.
    pub(super) fn run(&self, address: usize) -> Extent {
        let [start, next_run] = [0, 1].map(|side| nearest_run_start(&self.root, address, side));
        let (mut end, mut branch) = (address, &self.root);
        while let Some(node) = branch {
            let before = next_run.is_none_or(|next_run| node.extent.start < next_run);
            if before {
                end = node.extent.end;
            }
            branch = &node.children[usize::from(before)];
        }
        Extent { start: start.unwrap_or(address), end }
    }

    /// If an entry starts at `start`, `decide` says from its value whether it is joined to the one
    /// before it. Neither `insert` nor `remove` changes this for a neighbour.
    pub(super) fn join(&mut self, start: usize, decide: impl FnOnce(V) -> bool) {
        join(&mut self.root, start, decide);
    }

    /// Adds an entry that overlaps no other, and is not joined.
    pub(super) fn insert(&mut self, extent: Extent, value: V) {
        let Some(node) = self.stock.pop() else {
            os::die(format_args!("internal error: a range was recorded without metadata for it"))
        };
        (node.extent, node.item, node.summary.own) = (extent, Some(value), false);
        (self.stocked, self.len) = (self.stocked - 1, self.len + 1);
        avl::insert(&mut self.root, node);
    }

    /// Removes the entry that starts at `start`.
    pub(super) fn remove(&mut self, start: usize) {
        if let Some(node) = avl::remove(&mut self.root, start) {
            self.len -= 1;
            self.stock(node);
        }
    }
}

/// Returns whether anything changed, since only then do the ancestors need measuring again.
fn join<V: Copy>(branch: &mut Branch<V>, start: usize, decide: impl FnOnce(V) -> bool) -> bool {
    let Some(node) = branch else { return false };
    let changed = if node.extent.start == start {
        let joined = node.item.is_some_and(decide);
        std::mem::replace(&mut node.summary.own, joined) != joined
    } else {
        join(&mut node.children[usize::from(start > node.extent.start)], start, decide)
    };
    if changed {
        node.measure();
    }
    changed
}

/// The start of the nearest entry that begins a run: at or below `address` for side 0, and above it
/// for side 1. It skips the subtrees in which every entry is joined.
fn nearest_run_start<V>(branch: &Branch<V>, address: usize, side: usize) -> Option<usize> {
    let node = branch.as_ref().filter(|node| !node.summary.all)?;
    let search = |child: usize| nearest_run_start(&node.children[child], address, side);
    if usize::from(node.extent.start > address) != side {
        return search(side);
    }
    search(1 - side).or((!node.summary.own).then_some(node.extent.start)).or_else(|| search(side))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked_height(branch: &Branch<u8>) -> u8 {
        let Some(node) = branch else { return 0 };
        let [left, right] = [0, 1].map(|side| checked_height(&node.children[side]));
        assert!(left.abs_diff(right) <= 1, "unbalanced at {:?}", node.extent);
        assert_eq!(node.height, 1 + left.max(right));
        let children_joined = node.children.iter().flatten().all(|child| child.summary.all);
        assert_eq!(node.summary.all, node.summary.own && children_joined);
        node.height
    }

    #[test]
    fn stays_balanced_and_ordered() {
        let (mut tree, mut expected) = (Tree::new(), std::collections::BTreeSet::new());
        (0..500).for_each(|_| tree.stock(Box::leak(Box::new(TreeNode::blank()))));
        let mut random = fastrand::Rng::with_seed(1);
        for start in (0..500).chain((0..5000).map(|_| random.usize(..500))) {
            if expected.insert(start) {
                tree.insert(Extent::at(start, 1), 0);
                tree.join(start, |_| start % 50 != 0);
            } else {
                expected.remove(&start);
                tree.remove(start);
            }
            checked_height(&tree.root);
        }
        let starts = tree.overlapping(Extent::at(0, 500)).map(|(extent, _)| extent.start);
        assert!(starts.eq(expected.iter().copied()));
        assert_eq!(tree.len() + tree.stocked(), 500);
    }
}

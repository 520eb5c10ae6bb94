//! Disjoint extents in address order: an AVL tree whose nodes come from a stock that the owner fills.
//!
//! The owner may *join* an entry to the one before it. The ends of a run of joined entries are found
//! in O(log n), however long it is.

use crate::os::{self, Extent};

type Branch<V> = Option<&'static mut TreeNode<V>>;

pub(super) struct TreeNode<V: 'static> {
    extent: Extent,
    value: Option<V>,
    height: u8,
    /// Whether this entry is joined to the one before it.
    joined: bool,
    /// Whether every entry of this subtree is.
    all_joined: bool,
    children: [Branch<V>; 2],
}

impl<V> TreeNode<V> {
    pub(super) const EXTENT_OFFSET: usize = memoffset::offset_of!(Self, extent);
    pub(super) const VALUE_OFFSET: usize = memoffset::offset_of!(Self, value);
    pub(super) const CHILDREN_OFFSET: usize = memoffset::offset_of!(Self, children);

    pub(super) const fn blank() -> Self {
        TreeNode {
            extent: Extent::EMPTY,
            value: None,
            height: 0,
            joined: false,
            all_joined: false,
            children: [None, None],
        }
    }
}

pub(super) struct Tree<V: 'static> {
    root: Branch<V>,
    len: usize,
    /// Unused nodes, linked through their first child.
    stock: Branch<V>,
    stocked: usize,
}

impl<V: Copy> Tree<V> {
    pub(super) const ROOT_OFFSET: usize = memoffset::offset_of!(Self, root);
    pub(super) const LEN_OFFSET: usize = memoffset::offset_of!(Self, len);

    pub(super) const fn new() -> Self {
        Tree { root: None, len: 0, stock: None, stocked: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How many insertions can follow.
    pub(super) fn stocked(&self) -> usize {
        self.stocked
    }

    pub(super) fn stock(&mut self, node: &'static mut TreeNode<V>) {
        node.children = [self.stock.take(), None];
        self.stock = Some(node);
        self.stocked += 1;
    }

    /// The first entry that ends after `address`.
    pub(super) fn next(&self, address: usize) -> Option<(Extent, V)> {
        let (mut found, mut branch) = (None, &self.root);
        while let Some(node) = branch {
            let before = node.extent.end <= address;
            if !before {
                found = Some(node);
            }
            branch = &node.children[usize::from(before)];
        }
        found.and_then(|node| Some((node.extent, node.value?)))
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
        let Some(node) = self.stock.take() else {
            os::die(format_args!("internal error: a range was recorded without metadata for it"))
        };
        self.stock = node.children[0].take();
        *node = TreeNode { extent, value: Some(value), height: 1, ..TreeNode::blank() };
        (self.stocked, self.len) = (self.stocked - 1, self.len + 1);
        self.root = Some(insert(self.root.take(), node));
    }

    /// Removes the entry that starts at `start`.
    pub(super) fn remove(&mut self, start: usize) {
        if let Some(node) = remove(&mut self.root, start) {
            self.len -= 1;
            self.stock(node);
        }
    }
}

fn height<V>(branch: &Branch<V>) -> u8 {
    branch.as_ref().map_or(0, |node| node.height)
}

fn measure<V>(node: &mut TreeNode<V>) {
    node.height = 1 + height(&node.children[0]).max(height(&node.children[1]));
    node.all_joined = node.joined && node.children.iter().flatten().all(|child| child.all_joined);
}

/// Returns whether anything changed, since only then do the ancestors need measuring again.
fn join<V: Copy>(branch: &mut Branch<V>, start: usize, decide: impl FnOnce(V) -> bool) -> bool {
    let Some(node) = branch else { return false };
    let changed = if node.extent.start == start {
        let joined = node.value.is_some_and(decide);
        std::mem::replace(&mut node.joined, joined) != joined
    } else {
        join(&mut node.children[usize::from(start > node.extent.start)], start, decide)
    };
    if changed {
        measure(node);
    }
    changed
}

/// The start of the nearest entry that is not joined: at or below `address` for side 0, and above it
/// for side 1.
fn nearest_run_start<V>(branch: &Branch<V>, address: usize, side: usize) -> Option<usize> {
    let node = branch.as_ref().filter(|node| !node.all_joined)?;
    let search = |child: usize| nearest_run_start(&node.children[child], address, side);
    if usize::from(node.extent.start > address) != side {
        return search(side);
    }
    search(1 - side).or((!node.joined).then_some(node.extent.start)).or_else(|| search(side))
}

/// Lifts the child on `side` into the place of `node`.
fn rotate<V>(node: &'static mut TreeNode<V>, side: usize) -> &'static mut TreeNode<V> {
    let Some(child) = node.children[side].take() else { return node };
    node.children[side] = child.children[1 - side].take();
    measure(node);
    child.children[1 - side] = Some(node);
    measure(child);
    child
}

fn balance<V>(node: &'static mut TreeNode<V>) -> &'static mut TreeNode<V> {
    let heights = [height(&node.children[0]), height(&node.children[1])];
    if heights[0].abs_diff(heights[1]) < 2 {
        measure(node);
        return node;
    }
    let side = usize::from(heights[1] > heights[0]);
    node.children[side] = node.children[side].take().map(|child| {
        let leans_inward = height(&child.children[1 - side]) > height(&child.children[side]);
        if leans_inward { rotate(child, 1 - side) } else { child }
    });
    rotate(node, side)
}

fn insert<V>(branch: Branch<V>, new: &'static mut TreeNode<V>) -> &'static mut TreeNode<V> {
    let Some(node) = branch else { return new };
    let side = usize::from(new.extent.start > node.extent.start);
    node.children[side] = Some(insert(node.children[side].take(), new));
    balance(node)
}

fn remove<V>(branch: &mut Branch<V>, start: usize) -> Branch<V> {
    let node = branch.take()?;
    if node.extent.start != start {
        let removed = remove(&mut node.children[usize::from(start > node.extent.start)], start);
        *branch = Some(balance(node));
        return removed;
    }
    let [left, mut right] = std::mem::take(&mut node.children);
    *branch = match remove_first(&mut right) {
        Some(successor) => {
            successor.children = [left, right];
            Some(balance(successor))
        }
        None => left,
    };
    Some(node)
}

fn remove_first<V>(branch: &mut Branch<V>) -> Branch<V> {
    let node = branch.take()?;
    let Some(first) = remove_first(&mut node.children[0]) else {
        *branch = node.children[1].take();
        return Some(node);
    };
    *branch = Some(balance(node));
    Some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked_height(branch: &Branch<u8>) -> u8 {
        let Some(node) = branch else { return 0 };
        let [left, right] = [0, 1].map(|side| checked_height(&node.children[side]));
        assert!(left.abs_diff(right) <= 1, "unbalanced at {:?}", node.extent);
        assert_eq!(node.height, 1 + left.max(right));
        let children_joined = node.children.iter().flatten().all(|child| child.all_joined);
        assert_eq!(node.all_joined, node.joined && children_joined);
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

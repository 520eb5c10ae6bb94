//! An AVL tree of disjoint extents in address order, whose nodes belong to its owner.
//!
//! The tree never allocates. Each node has a *summary* of its subtree, which every change keeps up
//! to date, so that the owner's own searches can pass over whole subtrees.

use crate::os::Extent;

/// What the owner of a tree wants to know of each subtree.
pub(crate) trait Summary: 'static {
    /// Works the summary out again, after the node or one of its children has changed.
    fn sum_up(&mut self, children: [Option<&Self>; 2]);
}

/// A subtree, which may be empty.
pub(crate) type Subtree<T, S> = Option<&'static mut Node<T, S>>;

pub(crate) struct Node<T: 'static, S: 'static> {
    /// It must not change while the node is in a tree.
    pub extent: Extent,
    pub item: T,
    pub summary: S,
    pub(in crate::tracker) height: u8,
    /// The lower addresses and the higher ones.
    pub children: [Subtree<T, S>; 2],
}

impl<T, S: Summary> Node<T, S> {
    pub(crate) const fn with(item: T, summary: S) -> Self {
        Node { extent: Extent::EMPTY, item, summary, height: 0, children: [None, None] }
    }

    /// Brings the height and the summary up to date with the children.
    pub(crate) fn measure(&mut self) {
        self.height = 1 + height(&self.children[0]).max(height(&self.children[1]));
        self.summary.sum_up(self.children.each_ref().map(|it| Some(&it.as_ref()?.summary)));
    }
}

/// Nodes that are in no tree, linked through their first child.
pub(crate) struct Stock<T: 'static, S: 'static>(Subtree<T, S>);

impl<T, S> Stock<T, S> {
    pub(crate) const fn new() -> Self {
        Stock(None)
    }

    pub(crate) fn push(&mut self, node: &'static mut Node<T, S>) {
        node.children[0] = self.0.take();
        self.0 = Some(node);
    }

    pub(crate) fn pop(&mut self) -> Subtree<T, S> {
        let node = self.0.take()?;
        self.0 = node.children[0].take();
        Some(node)
    }
}

/// The first node that ends after `address`.
pub(crate) fn next<T, S>(mut tree: &Subtree<T, S>, address: usize) -> Option<&Node<T, S>> {
    let mut found = None;
    while let Some(node) = tree {
        let before = node.extent.end <= address;
        if !before {
            found = Some(&**node);
        }
        tree = &node.children[usize::from(before)];
    }
    found
}

/// Adds a node that has no children, and overlaps no other.
pub(crate) fn insert<T, S: Summary>(tree: &mut Subtree<T, S>, new: &'static mut Node<T, S>) {
    let top = match tree.take() {
        Some(node) => {
            insert(&mut node.children[usize::from(new.extent.start > node.extent.start)], new);
            node
        }
        None => new,
    };
    *tree = Some(balance(top));
}

/// Takes out the node that starts at `start`.
pub(crate) fn remove<T, S: Summary>(tree: &mut Subtree<T, S>, start: usize) -> Subtree<T, S> {
    let node = tree.take()?;
    if node.extent.start != start {
        let removed = remove(&mut node.children[usize::from(start > node.extent.start)], start);
        *tree = Some(balance(node));
        return removed;
    }
    let [left, mut right] = std::mem::take(&mut node.children);
    *tree = match remove_first(&mut right) {
        Some(successor) => {
            successor.children = [left, right];
            Some(balance(successor))
        }
        None => left,
    };
    Some(node)
}

fn remove_first<T, S: Summary>(tree: &mut Subtree<T, S>) -> Subtree<T, S> {
    let node = tree.take()?;
    let Some(first) = remove_first(&mut node.children[0]) else {
        *tree = node.children[1].take();
        return Some(node);
    };
    *tree = Some(balance(node));
    Some(first)
}

fn height<T, S>(tree: &Subtree<T, S>) -> u8 {
    tree.as_ref().map_or(0, |node| node.height)
}

/// Lifts the child on `side` into the place of `node`.
fn rotate<T, S: Summary>(node: &'static mut Node<T, S>, side: usize) -> &'static mut Node<T, S> {
    let Some(child) = node.children[side].take() else { return node };
    node.children[side] = child.children[1 - side].take();
    node.measure();
    child.children[1 - side] = Some(node);
    child.measure();
    child
}

fn balance<T, S: Summary>(node: &'static mut Node<T, S>) -> &'static mut Node<T, S> {
    let heights = [height(&node.children[0]), height(&node.children[1])];
    if heights[0].abs_diff(heights[1]) < 2 {
        node.measure();
        return node;
    }
    let side = usize::from(heights[1] > heights[0]);
    node.children[side] = node.children[side].take().map(|child| {
        let leans_inward = height(&child.children[1 - side]) > height(&child.children[side]);
        if leans_inward { rotate(child, 1 - side) } else { child }
    });
    rotate(node, side)
}

//! An AVL tree of disjoint extents in address order, whose nodes belong to its owner.
//!
//! The tree never allocates. Each node has a *summary* of its subtree, which every change keeps up
//! to date, so that the owner's own searches can pass over whole subtrees. No change recurses, since
//! an allocation makes them on its caller's stack.

use crate::os::{self, Extent};
use std::cmp::Ordering;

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
    fn measure(&mut self) {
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

/// The nodes above a subtree that has been taken out of its tree. The link by which each led down
/// leads to its parent meanwhile.
#[must_use = "the tree would be lost"]
struct Path<T: 'static, S: 'static> {
    nearest: Subtree<T, S>,
    /// A bit for each node's link, the nearest lowest. A tree that high would not fit in memory.
    sides: u64,
}

impl<T, S: Summary> Path<T, S> {
    /// Goes down from `tree` for as long as `direction` says that the goal is lower or higher.
    #[inline(always)]
    fn open(
        mut tree: Subtree<T, S>,
        direction: impl Fn(&Node<T, S>) -> Ordering,
    ) -> (Path<T, S>, Subtree<T, S>) {
        let mut path = Path { nearest: None, sides: 0 };
        while let Some(node) = tree {
            let side = match direction(node) {
                Ordering::Equal => return (path, Some(node)),
                side => usize::from(side.is_gt()),
            };
            tree = std::mem::replace(&mut node.children[side], path.nearest);
            path = Path { nearest: Some(node), sides: path.sides << 1 | side as u64 };
        }
        (path, None)
    }

    /// Puts `tree` in the place where the path ends, and returns the whole.
    #[inline(never)]
    fn close(mut self, tree: Subtree<T, S>) -> Subtree<T, S> {
        let mut tree = tree.map(balance);
        while let Some(node) = self.nearest {
            self.nearest = std::mem::replace(&mut node.children[self.sides as usize & 1], tree);
            (tree, self.sides) = (Some(balance(node)), self.sides >> 1);
        }
        tree
    }
}

/// The direction of the node that starts at `start`.
pub(crate) fn towards<T, S>(start: usize) -> impl Fn(&Node<T, S>) -> Ordering {
    move |node| start.cmp(&node.extent.start)
}

/// Lets `change` work on the item and the summary of the node that `direction` leads to, if any.
#[inline(always)]
pub(crate) fn update<T, S: Summary, R>(
    tree: &mut Subtree<T, S>,
    direction: impl Fn(&Node<T, S>) -> Ordering,
    change: impl FnOnce(&mut T, &mut S) -> R,
) -> Option<R> {
    let (path, mut found) = Path::open(tree.take(), direction);
    let result = found.as_mut().map(|node| change(&mut node.item, &mut node.summary));
    *tree = path.close(found);
    result
}

/// Adds a node that has no children, and overlaps no other.
pub(crate) fn insert<T, S: Summary>(tree: &mut Subtree<T, S>, new: &'static mut Node<T, S>) {
    let (path, None) = Path::open(tree.take(), towards(new.extent.start)) else {
        os::die(format_args!("internal error: two ranges start at one address"));
    };
    *tree = path.close(Some(new));
}

/// Takes out the node that `direction` leads to.
pub(crate) fn remove<T, S: Summary>(
    tree: &mut Subtree<T, S>,
    direction: impl Fn(&Node<T, S>) -> Ordering,
) -> Subtree<T, S> {
    let (path, mut found) = Path::open(tree.take(), direction);
    let rest = found.as_mut().and_then(|node| {
        let [left, right] = std::mem::take(&mut node.children);
        let lowest = |it: &Node<T, S>| false.cmp(&it.children[0].is_some());
        let (below, Some(successor)) = Path::open(right, lowest) else { return left };
        successor.children = [left, below.close(successor.children[1].take())];
        Some(successor)
    });
    *tree = path.close(rest);
    found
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

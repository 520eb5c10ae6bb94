//! The arenas by address, in a tree that finds one with a given offer in O(log n).
//!
//! It is a treap: each node's priority is a hash of its address, which keeps it balanced.

use crate::os::Extent;
use std::cmp::Ordering;

const COLUMNS: usize = 12;

/// What an item has to offer, as a number for each of several questions.
pub(super) type Offers = [u16; COLUMNS];

/// A number of at least `amount` in the offers' `column`.
#[derive(Clone, Copy)]
pub(super) struct Want {
    pub column: usize,
    pub amount: usize,
}

pub(super) trait Item: 'static {
    fn extent(&self) -> Extent;
    fn offers(&self) -> Offers;
}

/// Which item a search is for.
#[derive(Clone, Copy)]
pub(super) enum Pick {
    Holding(usize),
    Highest(Want),
    Lowest(Want),
}

pub(super) struct Node<T: Item> {
    pub item: T,
    own: Offers,
    /// The best offers of this item and of all below it.
    best: Offers,
    /// The lower addresses and the higher ones.
    children: [Index<T>; 2],
}

impl<T: Item> Node<T> {
    pub(super) const fn new(item: T) -> Node<T> {
        let children = [Index::new(), Index::new()];
        Node { item, own: [0; COLUMNS], best: [0; COLUMNS], children }
    }

    fn start(&self) -> usize {
        self.item.extent().start
    }

    fn priority(&self) -> u64 {
        let mixed = (self.start() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    fn sum_up(&mut self) {
        let [low, high] = [self.children[0].best(), self.children[1].best()];
        self.best = std::array::from_fn(|at| self.own[at].max(low[at]).max(high[at]));
    }

    /// Where the item for `pick` is, as seen from this one.
    fn direction(&self, pick: Pick) -> Ordering {
        let prefer = |want: Want, first: Ordering| {
            if self.children[usize::from(first.is_gt())].offers(want) {
                first
            } else if usize::from(self.own[want.column]) >= want.amount {
                Ordering::Equal
            } else {
                first.reverse()
            }
        };
        match pick {
            Pick::Holding(address) if address >= self.item.extent().end => Ordering::Greater,
            Pick::Holding(address) => address.cmp(&self.start()).min(Ordering::Equal),
            Pick::Highest(want) => prefer(want, Ordering::Greater),
            Pick::Lowest(want) => prefer(want, Ordering::Less),
        }
    }
}

pub(super) struct Index<T: Item>(Option<&'static mut Node<T>>);

impl<T: Item> Index<T> {
    pub(super) const fn new() -> Index<T> {
        Index(None)
    }

    fn best(&self) -> Offers {
        self.0.as_ref().map_or([0; COLUMNS], |node| node.best)
    }

    pub(super) fn offers(&self, want: Want) -> bool {
        self.0.as_ref().is_some_and(|node| usize::from(node.best[want.column]) >= want.amount)
    }

    /// Lets `change` work on the item for `pick`, if there is one.
    pub(super) fn update<R>(&mut self, pick: Pick, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let (mut change, mut result) = (Some(change), None);
        self.descend(&pick, &mut |item| result = change.take().map(|change| change(item)));
        result
    }

    /// Neither the closure nor its result is in this frame, so a deep tree takes little stack.
    fn descend(&mut self, pick: &Pick, change: &mut dyn FnMut(&mut T)) {
        if matches!(*pick, Pick::Highest(want) | Pick::Lowest(want) if !self.offers(want)) {
            return;
        }
        let Some(node) = &mut self.0 else { return };
        match node.direction(*pick) {
            Ordering::Equal => {
                change(&mut node.item);
                node.own = node.item.offers();
            }
            side => node.children[usize::from(side.is_gt())].descend(pick, change),
        }
        node.sum_up();
    }

    /// The lowest item that ends after `address`.
    pub(super) fn first_after(&self, address: usize) -> Option<&T> {
        let node = self.0.as_ref()?;
        if node.item.extent().end <= address {
            return node.children[1].first_after(address);
        }
        node.children[0].first_after(address).or(Some(&node.item))
    }

    pub(super) fn insert(&mut self, node: &'static mut Node<T>) {
        node.own = node.item.offers();
        node.sum_up();
        let [low, high] = self.split(node.start());
        *self = low.join(Index(Some(node))).join(high);
    }

    pub(super) fn remove(&mut self, pick: Pick) -> Option<&'static mut Node<T>> {
        let extent = self.update(pick, |item| item.extent())?;
        let [low, mut rest] = self.split(extent.start);
        let [found, high] = rest.split(extent.end);
        *self = low.join(high);
        found.0
    }

    /// Takes out the items that start before `address`, and the others.
    fn split(&mut self, address: usize) -> [Index<T>; 2] {
        let Some(node) = self.0.take() else { return [Index::new(), Index::new()] };
        let side = usize::from(node.start() >= address);
        let mut parts = node.children[1 - side].split(address);
        node.children[1 - side] = Index(parts[side].0.take());
        node.sum_up();
        parts[side] = Index(Some(node));
        parts
    }

    /// Every address in `high` must be above those in `self`.
    fn join(self, high: Index<T>) -> Index<T> {
        let root = match (self.0, high.0) {
            (None, only) | (only, None) => return Index(only),
            (Some(low), Some(high)) if low.priority() > high.priority() => {
                low.children[1] = Index(low.children[1].0.take()).join(Index(Some(high)));
                low
            }
            (low, Some(high)) => {
                high.children[0] = Index(low).join(Index(high.children[0].0.take()));
                high
            }
        };
        root.sum_up();
        Index(Some(root))
    }
}

/// Nodes that are in no index, and wait to be used again.
pub(super) struct Vacancies<T: Item>(Index<T>);

impl<T: Item> Vacancies<T> {
    pub(super) const fn new() -> Vacancies<T> {
        Vacancies(Index::new())
    }

    pub(super) fn push(&mut self, node: &'static mut Node<T>) {
        node.children[0] = Index(self.0.0.take());
        self.0 = Index(Some(node));
    }

    pub(super) fn pop(&mut self) -> Option<&'static mut Node<T>> {
        let node = self.0.0.take()?;
        self.0 = Index(node.children[0].0.take());
        Some(node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    struct Stall(usize, u16);

    impl Item for Stall {
        fn extent(&self) -> Extent {
            Extent::at(self.0, 1 << 26)
        }

        fn offers(&self) -> Offers {
            [self.1; COLUMNS]
        }
    }

    fn depth(index: &Index<Stall>) -> usize {
        index.0.as_ref().map_or(0, |node| 1 + node.children.iter().map(depth).max().unwrap())
    }

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut index, mut model) = (Index::new(), BTreeMap::new());
        for _ in 0..3000 {
            let (start, offer) = (random.usize(..200) << 26, random.u16(..1000));
            let inside = Pick::Holding(start + random.usize(..1 << 26));
            if model.insert(start, offer).is_none() {
                index.insert(Box::leak(Box::new(Node::new(Stall(start, offer)))));
            } else if random.bool() {
                index.update(inside, |it| it.1 = offer).unwrap();
            } else {
                assert_eq!(index.remove(inside).unwrap().item.0, start);
                model.remove(&start);
            }
            let want = Want { column: 3, amount: random.usize(1..1100) };
            let fits = || model.iter().filter(|it| usize::from(*it.1) >= want.amount);
            let mut find = |pick| index.update(pick, |it| it.0);
            assert_eq!(find(Pick::Lowest(want)), fits().next().map(|it| *it.0));
            assert_eq!(find(Pick::Highest(want)), fits().next_back().map(|it| *it.0));
            let after = model.range(start..).next().map(|it| *it.0);
            assert_eq!(index.first_after(start).map(|it| it.0), after);
        }
    }

    #[test]
    fn neighbouring_arenas_make_a_shallow_tree() {
        let mut index = Index::new();
        for arena in 0..16_384 {
            index.insert(Box::leak(Box::new(Node::new(Stall((1 << 46) - (arena << 26), 1)))));
        }
        assert!(depth(&index) <= 45, "{}", depth(&index));
    }
}

//! The arenas by address, in a tree that finds one with a given offer in O(log n).

use crate::os::Extent;
use crate::tracker::avl::{self, Stock, Subtree, Summary};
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
    /// It does not change while the item is in an index.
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

pub(super) struct OfferSummary {
    own: Offers,
    /// The best offers of this item and of all below it.
    best: Offers,
}

impl Summary for OfferSummary {
    fn sum_up(&mut self, children: [Option<&OfferSummary>; 2]) {
        let [low, high] = children.map(|child| child.map_or([0; COLUMNS], |it| it.best));
        self.best = std::array::from_fn(|at| self.own[at].max(low[at]).max(high[at]));
    }
}

pub(super) type Node<T> = avl::Node<T, OfferSummary>;
/// Nodes that are in no index, and wait to be used again.
pub(super) type Vacancies<T> = Stock<T, OfferSummary>;

impl<T: Item> Node<T> {
    pub(super) const fn new(item: T) -> Node<T> {
        Node::with(item, OfferSummary { own: [0; COLUMNS], best: [0; COLUMNS] })
    }

    /// Where the item for `pick` is, as seen from this one.
    fn direction(&self, pick: Pick) -> Ordering {
        let prefer = |want: Want, first: Ordering| {
            if offers(&self.children[usize::from(first.is_gt())], want) {
                first
            } else if usize::from(self.summary.own[want.column]) >= want.amount {
                Ordering::Equal
            } else {
                first.reverse()
            }
        };
        match pick {
            Pick::Holding(address) if address >= self.extent.end => Ordering::Greater,
            Pick::Holding(address) => address.cmp(&self.extent.start).min(Ordering::Equal),
            Pick::Highest(want) => prefer(want, Ordering::Greater),
            Pick::Lowest(want) => prefer(want, Ordering::Less),
        }
    }
}

pub(super) struct Index<T: Item>(Subtree<T, OfferSummary>);

impl<T: Item> Index<T> {
    pub(super) const fn new() -> Index<T> {
        Index(None)
    }

    pub(super) fn offers(&self, want: Want) -> bool {
        offers(&self.0, want)
    }

    /// Lets `change` work on the item for `pick`, if there is one.
    pub(super) fn update<R>(&mut self, pick: Pick, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let (mut change, mut result) = (Some(change), None);
        descend(&mut self.0, &pick, &mut |item| result = change.take().map(|change| change(item)));
        result
    }

    /// The lowest item that ends after `address`.
    pub(super) fn first_after(&self, address: usize) -> Option<&T> {
        avl::next(&self.0, address).map(|node| &node.item)
    }

    pub(super) fn insert(&mut self, node: &'static mut Node<T>) {
        (node.extent, node.summary.own) = (node.item.extent(), node.item.offers());
        avl::insert(&mut self.0, node);
    }

    pub(super) fn remove(&mut self, pick: Pick) -> Option<&'static mut Node<T>> {
        let start = self.update(pick, |item| item.extent().start)?;
        avl::remove(&mut self.0, start)
    }
}

fn offers<T>(tree: &Subtree<T, OfferSummary>, want: Want) -> bool {
    tree.as_ref().is_some_and(|node| usize::from(node.summary.best[want.column]) >= want.amount)
}

/// Neither the closure nor its result is in this frame, so a deep tree takes little stack.
fn descend<T: Item>(
    tree: &mut Subtree<T, OfferSummary>,
    pick: &Pick,
    change: &mut dyn FnMut(&mut T),
) {
    if matches!(*pick, Pick::Highest(want) | Pick::Lowest(want) if !offers(tree, want)) {
        return;
    }
    let Some(node) = tree else { return };
    match node.direction(*pick) {
        Ordering::Equal => {
            change(&mut node.item);
            node.summary.own = node.item.offers();
        }
        side => descend(&mut node.children[usize::from(side.is_gt())], pick, change),
    }
    node.measure();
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

    fn depth(tree: &Subtree<Stall, OfferSummary>) -> usize {
        tree.as_ref().map_or(0, |node| 1 + node.children.iter().map(depth).max().unwrap())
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
        assert!(depth(&index.0) <= 45, "{}", depth(&index.0));
    }
}

//! Chooses which tags a list shows when it has no room for all.
//!
//! Tags compete as whole subtrees. Ranked by their own bytes, a query with eighty small children would
//! lose its place to eight lighter queries that have none.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// The last part of the name of a row that stands for tags too small to list.
pub const OTHERS: &str = "(others)";

/// The tops of the heaviest subtrees. Every ancestor of one is among them too.
pub struct Heaviest<'a>(HashSet<&'a str>);

/// Where a tag's figures go in a list that is cut short.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement<'a> {
    OwnRow(&'a str),
    /// Into a sum under its nearest ancestor that is listed, if there is one.
    SumUnder(Option<&'a str>),
}

impl<'a> Heaviest<'a> {
    /// Chooses `count` subtrees, given each tag's weight without its descendants. If there are no more
    /// tags than that, each has its own row.
    pub fn new(tags: impl IntoIterator<Item = (&'a str, u64)>, count: usize) -> Heaviest<'a> {
        let (mut weights, mut tag_count) = (HashMap::<&str, u128>::new(), 0);
        for (tag, weight) in tags {
            tag_count += 1;
            lineage(tag).for_each(|name| *weights.entry(name).or_default() += u128::from(weight));
        }
        let mut ranked: Vec<_> = weights.into_iter().collect();
        if tag_count > count {
            // A parent weighs at least as much as its child, and its name sorts first.
            ranked.sort_unstable_by_key(|&(name, weight)| (Reverse(weight), name));
            // A tag that is named like the sum is merged with it, so that no name is there twice.
            ranked.retain(|(name, _)| name.split('/').all(|part| part != OTHERS));
            ranked.truncate(count);
        }
        Heaviest(ranked.into_iter().map(|(name, _)| name).collect())
    }

    pub fn place(&self, tag: &'a str) -> Placement<'a> {
        match lineage(tag).find(|name| self.0.contains(name)) {
            Some(name) if name == tag => Placement::OwnRow(tag),
            ancestor => Placement::SumUnder(ancestor),
        }
    }
}

impl Placement<'_> {
    /// The name of the row, where `sum` is the last part of the name of a sum.
    pub fn name(self, sum: &str) -> String {
        match self {
            Placement::OwnRow(tag) => tag.into(),
            Placement::SumUnder(Some(ancestor)) => format!("{ancestor}/{sum}"),
            Placement::SumUnder(None) => sum.into(),
        }
    }
}

/// The name of the tag that `name` is a child of.
pub fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

/// `name`, then its ancestors, nearest first.
pub fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| parent(name))
}

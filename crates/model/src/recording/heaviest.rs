//! Chooses which tags a list shows when it has no room for all.
//!
//! Tags compete as whole subtrees. Ranked by their own bytes, a query with eighty small children would
//! lose its place to eight lighter queries that have none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::report::tree::lineage;

/// The last part of the name of a row that stands for tags too small to list.
pub const OTHERS: &str = "(others)";

/// Where a tag's figures go in a list that is cut short.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement<'a> {
    OwnRow(&'a str),
    /// Into a sum under its nearest ancestor that is listed, if there is one.
    SumUnder(Option<&'a str>),
}

/// Gives the tops of the `count` heaviest subtrees their own rows, and groups the other items. If there
/// are no more than that, each has its own. `key` gives a tag's name, and its weight without descendants.
pub fn heaviest<'a, T>(
    items: impl Iterator<Item = T> + Clone,
    count: usize,
    key: impl Fn(&T) -> (&'a str, u64),
) -> BTreeMap<Placement<'a>, Vec<T>> {
    let mut weights = HashMap::<&str, u128>::new();
    for (tag, weight) in items.clone().map(|item| key(&item)) {
        lineage(tag).for_each(|name| *weights.entry(name).or_default() += u128::from(weight));
    }
    let mut ranked: Vec<_> = weights.into_iter().collect();
    if items.clone().count() > count {
        // A parent weighs at least as much as its child, and its name sorts first.
        ranked.sort_unstable_by_key(|&(name, weight)| (Reverse(weight), name));
        // A tag that is named like the sum is merged with it, so that no name is there twice.
        ranked.retain(|(name, _)| name.split('/').all(|part| part != OTHERS));
        ranked.truncate(count);
    }
    let listed: HashSet<_> = ranked.into_iter().map(|(name, _)| name).collect();
    let mut groups = BTreeMap::<_, Vec<T>>::new();
    for item in items {
        let (tag, _) = key(&item);
        let place = match lineage(tag).find(|name| listed.contains(name)) {
            Some(name) if name == tag => Placement::OwnRow(tag),
            ancestor => Placement::SumUnder(ancestor),
        };
        groups.entry(place).or_default().push(item);
    }
    groups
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

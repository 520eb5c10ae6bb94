//! The tags of a sample, in the order in which a tree is printed.

use std::collections::HashMap;

use nmt_model::figures::{Figure, Usage};
use nmt_model::recording::Sample;
use nmt_model::recording::heaviest::parent;

pub(crate) struct Subtree<'a> {
    pub name: &'a str,
    /// With descendants.
    pub total: Usage,
    pub children: Vec<Subtree<'a>>,
}

impl Subtree<'_> {
    /// Whether this is the root of the allocator's own tags.
    pub fn is_nmt(&self) -> bool {
        self.name == "nmt"
    }

    /// The last part of the name.
    pub fn label(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(self.name)
    }
}

/// The top-level tags. Siblings are in the order of `key`, and then of their names; the allocator's
/// own come last.
pub(crate) fn build<'a, K: Ord>(
    sample: &'a Sample,
    key: impl Fn(&Subtree) -> K,
) -> Vec<Subtree<'a>> {
    let sorted = |mut nodes: Vec<Subtree<'a>>| {
        nodes.sort_by_cached_key(|node| (node.is_nmt(), key(node), node.name));
        nodes
    };
    let mut waiting = HashMap::<Option<&str>, Vec<Subtree>>::new();
    // A name sorts after its parent's, so backwards each node finds its children ready.
    for (name, total) in sample.subtrees().into_iter().rev() {
        let children = sorted(waiting.remove(&Some(name)).unwrap_or_default());
        waiting.entry(parent(name)).or_default().push(Subtree { name, total, children });
    }
    sorted(waiting.remove(&None).unwrap_or_default())
}

/// A key for [`build`]: what is charged now, and among equals, what was.
pub(crate) fn largest_first(node: &Subtree) -> std::cmp::Reverse<[u64; 3]> {
    std::cmp::Reverse(
        [Figure::Charged, Figure::PeakCharged, Figure::Committed].map(|figure| node.total[figure]),
    )
}

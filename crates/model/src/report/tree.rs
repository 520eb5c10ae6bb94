//! Tags by their names, and the tree in which every table of them is printed.

use crate::figures::Usage;

pub struct Subtree<'a> {
    pub name: &'a str,
    /// With descendants.
    pub total: Usage,
    pub children: Vec<Subtree<'a>>,
}

/// One line of a table.
pub enum Line<'t, 'a> {
    Tag(&'t Subtree<'a>),
    /// So many siblings that are not listed, and their sum.
    Rest(usize, Usage),
}

/// The top-level tags among `totals`, which has each tag's ancestors too. Siblings are in the order of
/// `key`, and then of their names; the allocator's own come last.
pub fn build<'a, K: Ord>(
    totals: impl IntoIterator<Item = (&'a str, Usage)>,
    key: impl Fn(&Subtree) -> K,
) -> Vec<Subtree<'a>> {
    let mut totals = Vec::from_iter(totals);
    totals.sort_unstable_by(|a, b| tree_order(a.0, b.0));
    level(&totals, 0, &key)
}

fn level<'a, K: Ord>(
    totals: &[(&'a str, Usage)],
    depth: usize,
    key: &impl Fn(&Subtree) -> K,
) -> Vec<Subtree<'a>> {
    let subtrees = totals.chunk_by(|_, next| next.0.matches('/').count() > depth);
    let mut nodes = Vec::from_iter(subtrees.map(|tags| {
        let (name, total) = tags[0];
        Subtree { name, total, children: level(&tags[1..], depth + 1, key) }
    }));
    nodes.sort_by_cached_key(|node| (node.name == "nmt", key(node)));
    nodes
}

/// Visits each line with its indent. `listed` says how many of some siblings have lines of their own,
/// as the root of the allocator's tags always has.
pub fn outline<'a>(
    nodes: &[Subtree<'a>],
    indent: &str,
    listed: &dyn Fn(&[Subtree]) -> usize,
    visit: &mut dyn FnMut(&str, Line<'_, 'a>),
) {
    let (users, own) = nodes.split_at(nodes.partition_point(|node| node.name != "nmt"));
    let (shown, rest) = users.split_at(listed(users).min(users.len()));
    for (nodes, rest) in [(shown, rest), (own, &[])] {
        for node in nodes {
            visit(indent, Line::Tag(node));
            outline(&node.children, &format!("{indent}  "), listed, visit);
        }
        if !rest.is_empty() {
            visit(indent, Line::Rest(rest.len(), Usage::sum(rest.iter().map(|node| node.total))));
        }
    }
}

impl Subtree<'_> {
    /// The last part of the name.
    pub fn label(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(self.name)
    }
}

/// Whether `name` is `top` or a descendant of it.
pub fn is_within(name: &str, top: &str) -> bool {
    name.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether it is one of the allocator's own tags.
pub fn is_nmt(name: &str) -> bool {
    is_within(name, "nmt")
}

/// The name of the tag that `name` is a child of.
pub fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

/// `name`, then its ancestors, nearest first.
pub fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| parent(name))
}

/// Orders names part by part, so that a subtree is contiguous.
pub fn tree_order(a: &str, b: &str) -> std::cmp::Ordering {
    // The separator sorts before every other byte, so that `a/b` comes between `a` and `a-b`.
    let key = |byte: u8| if byte == b'/' { 0 } else { u16::from(byte) + 1 };
    a.bytes().map(key).cmp(b.bytes().map(key))
}

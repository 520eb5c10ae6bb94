//! The figures of every tag at one moment.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::{AddAssign, Index, IndexMut};
use std::time::Duration;

/// The last part of the name of a row that stands for tags too small to list.
pub(crate) const OTHERS: &str = "(others)";

/// One of the figures of [`crate::Usage`]. The order is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Figure {
    Live,
    Blocks,
    PeakLive,
    Allocated,
    Allocations,
    Reserved,
    Committed,
    PeakCommitted,
    MappedReserved,
    MappedCommitted,
    External,
    Charged,
    PeakCharged,
}

impl Figure {
    pub const ALL: [Figure; 13] = [
        Figure::Live,
        Figure::Blocks,
        Figure::PeakLive,
        Figure::Allocated,
        Figure::Allocations,
        Figure::Reserved,
        Figure::Committed,
        Figure::PeakCommitted,
        Figure::MappedReserved,
        Figure::MappedCommitted,
        Figure::External,
        Figure::Charged,
        Figure::PeakCharged,
    ];

    /// Whether it counts blocks, and not bytes.
    #[cfg(feature = "cli")]
    pub fn is_count(self) -> bool {
        matches!(self, Figure::Blocks | Figure::Allocations)
    }

    /// Peaks do not add up, so a row holds those of its whole subtree.
    pub fn is_peak(self) -> bool {
        matches!(self, Figure::PeakLive | Figure::PeakCommitted | Figure::PeakCharged)
    }
}

/// A value for each [`Figure`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FigureValues(pub [u64; Figure::ALL.len()]);

impl FigureValues {
    /// How much memory these figures stand for, when tags compete for a place.
    pub fn weight(&self) -> u64 {
        self[Figure::Charged].max(self[Figure::Committed])
    }
}

impl Index<Figure> for FigureValues {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

impl IndexMut<Figure> for FigureValues {
    fn index_mut(&mut self, figure: Figure) -> &mut u64 {
        &mut self.0[figure as usize]
    }
}

/// Adds all but the peaks. It saturates, since a file can hold any numbers.
impl AddAssign<&FigureValues> for FigureValues {
    fn add_assign(&mut self, other: &FigureValues) {
        for figure in Figure::ALL.into_iter().filter(|figure| !figure.is_peak()) {
            self[figure] = self[figure].saturating_add(other[figure]);
        }
    }
}

/// A tag's figures without its descendants, and its peaks with them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TagRow {
    pub name: String,
    pub own: FigureValues,
}

/// A report, with what the kernel said at the same moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sample {
    pub time: Duration,
    pub rss: Option<u64>,
    pub cgroup_usage: Option<u64>,
    pub cgroup_limit: Option<u64>,
    pub total: FigureValues,
    pub rows: Vec<TagRow>,
}

impl Sample {
    /// Every tag and ancestor of one, with its descendants counted in.
    pub fn subtrees(&self) -> BTreeMap<&str, FigureValues> {
        let mut totals = BTreeMap::<&str, FigureValues>::new();
        for row in &self.rows {
            for name in lineage(&row.name) {
                *totals.entry(name).or_default() += &row.own;
            }
            let total = totals.entry(&row.name).or_default();
            for peak in Figure::ALL.into_iter().filter(|figure| figure.is_peak()) {
                total[peak] = row.own[peak];
            }
        }
        totals
    }

    /// Keeps the `count` largest subtrees, and sums up the rest in a row `(others)` under each one's
    /// nearest ancestor that is kept. No total changes.
    pub fn largest(&self, count: usize) -> Cow<'_, Sample> {
        if self.rows.len() <= count {
            return Cow::Borrowed(self);
        }
        let mut ranked: Vec<_> = self.subtrees().into_iter().collect();
        // A user's tag of that name is merged with the row, so that no name is there twice.
        ranked.retain(|(name, _)| name.split('/').all(|part| part != OTHERS));
        // A parent weighs at least as much as its child and has the shorter name, so it comes first.
        ranked.sort_by_key(|(name, total)| (Reverse(total.weight()), name.len()));
        let kept: HashSet<&str> = ranked.iter().take(count).map(|(name, _)| *name).collect();

        let mut rows = Vec::new();
        let mut others = BTreeMap::<Option<&str>, FigureValues>::new();
        for row in &self.rows {
            match lineage(&row.name).find(|name| kept.contains(name)) {
                Some(name) if name == row.name => rows.push(row.clone()),
                ancestor => *others.entry(ancestor).or_default() += &row.own,
            }
        }
        rows.extend(others.into_iter().map(|(ancestor, own)| TagRow {
            name: ancestor.map_or(OTHERS.into(), |name| format!("{name}/{OTHERS}")),
            own,
        }));
        Cow::Owned(Sample { rows, ..*self })
    }
}

/// The name of the tag that `name` is a child of.
pub(crate) fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

/// `name`, then its ancestors, nearest first.
pub(crate) fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| parent(name))
}

//! The figures of every tag at one moment.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{AddAssign, Index, IndexMut};
use std::time::Duration;

use super::heaviest::{Heaviest, OTHERS, Placement, lineage};

#[cfg(feature = "profile")]
use crate::profile::leaks::Room;

/// One of the figures of [`crate::figures::Usage`]. The order is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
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
pub struct FigureValues(pub [u64; Figure::ALL.len()]);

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
pub struct TagRow {
    pub name: String,
    pub own: FigureValues,
}

/// The limits of a lasting tag, or of the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetRow {
    /// It is empty for the process.
    pub tag: String,
    /// Soft, hard and fatal.
    pub limits: [Option<u64>; 3],
    /// The bytes on which the limits act.
    pub used: u64,
    /// How many requests the hard limit has refused.
    pub refusals: u64,
}

/// The open transient tags with one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransientRow {
    pub tag: String,
    pub open: u64,
    /// The charged bytes of the one that has most.
    pub largest: u64,
    /// The soft, hard and fatal limits of that one.
    pub limits: [Option<u64>; 3],
}

/// A report, with what the kernel said at the same moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub time: Duration,
    pub rss: Option<u64>,
    pub cgroup_usage: Option<u64>,
    pub cgroup_limit: Option<u64>,
    pub total: FigureValues,
    pub rows: Vec<TagRow>,
    /// The kernel's high-water mark of RSS since the process started.
    pub peak_rss: Option<u64>,
    /// The cgroup's usage without the page cache that the kernel would drop first.
    pub cgroup_working_set: Option<u64>,
    /// The tags that have a limit, and that the program has never used.
    pub unused_limits: Vec<String>,
    pub budgets: Vec<BudgetRow>,
    pub transients: Vec<TransientRow>,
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

    /// The budgets, with those first that use the largest share of their lowest limit.
    pub fn fullest_budgets(&self) -> Vec<&BudgetRow> {
        let share = |row: &BudgetRow| {
            row.limits
                .iter()
                .flatten()
                .min()
                .map_or(0.0, |limit| row.used as f64 / *limit.max(&1) as f64)
        };
        let mut budgets = Vec::from_iter(&self.budgets);
        budgets.sort_by(|a, b| share(b).total_cmp(&share(a)));
        budgets
    }

    /// The limits that a leak could reach: those of the budgets and of the cgroup.
    #[cfg(feature = "profile")]
    pub fn rooms(&self) -> Vec<Room> {
        let budgets =
            self.budgets.iter().flat_map(|it| Room::of_budget(&it.tag, it.limits, it.used));
        let used = self.cgroup_working_set.or(self.cgroup_usage).unwrap_or(0);
        budgets.chain(Room::of_cgroup(self.cgroup_limit, used)).collect()
    }

    /// The rows of transient tags, with those first that have the largest one.
    pub fn largest_transients(&self) -> Vec<&TransientRow> {
        let mut rows = Vec::from_iter(&self.transients);
        rows.sort_by_key(|row| std::cmp::Reverse(row.largest));
        rows
    }

    /// Keeps the `count` largest subtrees, and sums up the rest in a row `(others)` under each one's
    /// nearest ancestor that is kept. No total changes.
    pub fn largest(&self, count: usize) -> Cow<'_, Sample> {
        if self.rows.len() <= count {
            return Cow::Borrowed(self);
        }
        let weights = self.rows.iter().map(|row| (row.name.as_str(), row.own.weight()));
        let heaviest = Heaviest::new(weights, count);
        let (mut rows, mut sums) = (Vec::new(), BTreeMap::<Placement, FigureValues>::new());
        for row in &self.rows {
            match heaviest.place(&row.name) {
                Placement::OwnRow(_) => rows.push(row.clone()),
                sum => *sums.entry(sum).or_default() += &row.own,
            }
        }
        rows.extend(sums.into_iter().map(|(sum, own)| TagRow { name: sum.name(OTHERS), own }));
        let unused_limits = self.unused_limits.iter().take(count).cloned().collect();
        let budgets = self.fullest_budgets().into_iter().take(count).cloned().collect();
        let transients = self.largest_transients().into_iter().take(count).cloned().collect();
        Cow::Owned(Sample { rows, unused_limits, budgets, transients, ..*self })
    }
}

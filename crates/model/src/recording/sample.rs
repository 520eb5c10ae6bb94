//! The figures of every tag at one moment.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::heaviest::{Heaviest, OTHERS, Placement, lineage};
use crate::figures::{Figure, Usage};
use crate::report::{BudgetRow, Transients};

#[cfg(feature = "profile")]
use crate::profile::leaks::Room;

/// A tag's figures without its descendants, and its peaks with them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagRow {
    pub name: String,
    pub own: Usage,
}

/// A report, with what the kernel said at the same moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub time: Duration,
    pub rss: Option<u64>,
    pub cgroup_usage: Option<u64>,
    pub cgroup_limit: Option<u64>,
    pub total: Usage,
    pub rows: Vec<TagRow>,
    /// The kernel's high-water mark of RSS since the process started.
    pub peak_rss: Option<u64>,
    /// The cgroup's usage without the page cache that the kernel would drop first.
    pub cgroup_working_set: Option<u64>,
    /// The tags that have a limit, and that the program has never used.
    pub unused_limits: Vec<String>,
    pub budgets: Vec<BudgetRow>,
    pub transients: Vec<(String, Transients)>,
}

impl Sample {
    /// Every tag and ancestor of one, with its descendants counted in.
    pub fn subtrees(&self) -> BTreeMap<&str, Usage> {
        let mut totals = BTreeMap::<&str, Usage>::new();
        for row in &self.rows {
            for name in lineage(&row.name) {
                totals.entry(name).or_default().include(&row.own);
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
            row.budget
                .limits()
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
        let budgets = self
            .budgets
            .iter()
            .flat_map(|it| Room::of_budget(&it.tag, it.budget.limits(), it.used));
        let used = self.cgroup_working_set.or(self.cgroup_usage).unwrap_or(0);
        budgets.chain(Room::of_cgroup(self.cgroup_limit, used)).collect()
    }

    /// The rows of transient tags, with those first that have the largest one.
    pub fn largest_transients(&self) -> Vec<&(String, Transients)> {
        let mut rows = Vec::from_iter(&self.transients);
        rows.sort_by_key(|(_, it)| std::cmp::Reverse(it.largest_charged_bytes));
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
        let (mut rows, mut sums) = (Vec::new(), BTreeMap::<Placement, Usage>::new());
        for row in &self.rows {
            match heaviest.place(&row.name) {
                Placement::OwnRow(_) => rows.push(row.clone()),
                sum => sums.entry(sum).or_default().include(&row.own),
            }
        }
        rows.extend(sums.into_iter().map(|(sum, own)| TagRow { name: sum.name(OTHERS), own }));
        let unused_limits = self.unused_limits.iter().take(count).cloned().collect();
        let budgets = self.fullest_budgets().into_iter().take(count).cloned().collect();
        let transients = self.largest_transients().into_iter().take(count).cloned().collect();
        Cow::Owned(Sample { rows, unused_limits, budgets, transients, ..*self })
    }
}

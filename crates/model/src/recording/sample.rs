//! The figures of every tag at one moment.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::heaviest::{OTHERS, Placement, heaviest};
use crate::figures::{Figure, Usage};
use crate::report::tree::{self, Subtree, is_nmt, lineage};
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

    /// The top-level tags, by what is charged now, and among equals, by what was.
    pub fn largest_first(&self) -> Vec<Subtree<'_>> {
        let key =
            |it: Usage| Reverse([it.charged_bytes, it.peak_charged_bytes, it.committed_bytes]);
        tree::build(self.subtrees(), |node| key(node.total))
    }

    /// The live bytes of each tag that the profiler samples, which leaves out nmt's own.
    pub fn sampled_tags(&self) -> impl Iterator<Item = (&str, u64)> {
        self.rows
            .iter()
            .filter(|row| !is_nmt(&row.name))
            .map(|row| (&*row.name, row.own.live_bytes))
    }

    /// The sum of those that are wanted.
    pub fn live_bytes(&self, is_wanted: impl Fn(&str) -> bool) -> u64 {
        self.sampled_tags()
            .filter(|tag| is_wanted(tag.0))
            .map(|tag| tag.1)
            .fold(0, u64::saturating_add)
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
        rows.sort_by_key(|(_, it)| Reverse(it.largest_charged_bytes));
        rows
    }

    /// Keeps the `count` largest subtrees, and sums up the rest in a row `(others)` under each one's
    /// nearest ancestor that is kept. No total changes.
    pub fn largest(&self, count: usize) -> Cow<'_, Sample> {
        if self.rows.len() <= count {
            return Cow::Borrowed(self);
        }
        let sum = |(place, rows): (Placement, Vec<&TagRow>)| match place {
            Placement::OwnRow(_) => rows[0].clone(),
            _ => {
                TagRow { name: place.name(OTHERS), own: Usage::sum(rows.iter().map(|row| row.own)) }
            }
        };
        let groups = heaviest(self.rows.iter(), count, |row| (&row.name, row.own.weight()));
        let rows = groups.into_iter().map(sum).collect();
        let unused_limits = self.unused_limits.iter().take(count).cloned().collect();
        let budgets = self.fullest_budgets().into_iter().take(count).cloned().collect();
        let transients = self.largest_transients().into_iter().take(count).cloned().collect();
        Cow::Owned(Sample { rows, unused_limits, budgets, transients, ..*self })
    }
}

//! A report as a table for people.

use std::cmp::Reverse;

use super::{Report, Row, Transients};
use crate::figures::{Budget, Limit, Usage};
use crate::text::{Bytes, Count, Table, cell};

/// How many rows of users' tags are shown. The smaller ones are summed up under their parents.
const MAX_ROWS: usize = 40;
const MAX_UNUSED_LIMITS: usize = 10;

/// A row, and the subtrees of its children, largest first.
struct Branch<'a> {
    row: &'a Row,
    children: Vec<Branch<'a>>,
}

fn weight(row: &Row) -> impl Ord + use<> {
    let total = row.total;
    (total.charged_bytes, total.committed_bytes, total.peak_charged_bytes, total.reserved_bytes)
}

fn depth(row: &Row) -> usize {
    row.name.matches('/').count()
}

fn is_own(row: &Row) -> bool {
    row.name.split('/').next() == Some("nmt")
}

/// `rows` are whole subtrees, whose tops are at `level`.
fn branches(rows: &[Row], level: usize) -> Vec<Branch<'_>> {
    let subtrees = rows.chunk_by(|_, next| depth(next) > level);
    let mut branches: Vec<_> = subtrees
        .map(|rows| Branch { row: &rows[0], children: branches(&rows[1..], level + 1) })
        .collect();
    branches.sort_by_key(|branch| (is_own(branch.row), Reverse(weight(branch.row))));
    branches
}

struct Layout<'a> {
    table: Table,
    exact: bool,
    external: bool,
    /// The kinds of limit that have a column.
    limits: Vec<Limit>,
    transients: bool,
    shown: Vec<&'a str>,
}

/// What a line shows beside its figures.
#[derive(Default)]
struct Margin {
    has_peak: bool,
    budget: Budget,
    transients: Option<Transients>,
}

impl Layout<'_> {
    fn line(&mut self, usage: Usage, margin: Margin, label: String) {
        let bytes = |figure| cell(Bytes(figure), self.exact);
        let mut cells = vec![
            bytes(usage.live_bytes),
            if margin.has_peak { bytes(usage.peak_live_bytes) } else { String::new() },
            cell(Count(usage.live_blocks), self.exact),
            bytes(usage.committed_bytes),
            bytes(usage.reserved_bytes),
        ];
        cells.extend(self.external.then(|| bytes(usage.external_bytes)));
        if self.transients {
            let open = margin.transients.map(|it| cell(Count(it.open), self.exact));
            let largest = margin.transients.map(|it| bytes(it.largest_charged_bytes));
            cells.extend([open, largest].map(Option::unwrap_or_default));
        }
        let limit = |kind: &Limit| margin.budget.limit(*kind).map(bytes).unwrap_or_default();
        cells.extend(self.limits.iter().map(limit));
        self.table.add(cells, label);
    }

    fn list(&mut self, branches: &[Branch<'_>], indent: usize) {
        let (own, users): (Vec<_>, Vec<_>) = branches.iter().partition(|it| is_own(it.row));
        let (mut shown, mut hidden): (Vec<_>, Vec<_>) =
            users.into_iter().partition(|it| self.exact || self.shown.contains(&&*it.row.name));
        // A line that sums up one leaf says less than the leaf's own.
        let alone = hidden.len() == 1;
        shown.extend(hidden.pop_if(|it| alone && it.children.is_empty()));
        shown.into_iter().for_each(|branch| self.branch(branch, indent));
        if !hidden.is_empty() {
            let mut rest = Usage::default();
            hidden.iter().for_each(|branch| rest.include(&branch.row.total));
            self.line(
                rest,
                Margin::default(),
                format!("{:indent$}({} more)", "", Count(hidden.len() as u64)),
            );
        }
        own.into_iter().for_each(|branch| self.branch(branch, indent));
    }

    fn branch(&mut self, branch: &Branch<'_>, indent: usize) {
        let part = branch.row.name.rsplit('/').next().unwrap_or_default();
        let (budget, transients) = (branch.row.shown_budget(), branch.row.transients);
        let margin = Margin { has_peak: true, budget, transients };
        self.line(branch.row.total, margin, format!("{:indent$}{part}", ""));
        self.list(&branch.children, indent + 2);
    }
}

/// A line that names up to `listed` of these tags, if there are any.
pub fn describe_unused_limits<'a>(
    mut tags: impl Iterator<Item = &'a str>,
    listed: usize,
) -> Option<String> {
    let mut names = Vec::from_iter(tags.by_ref().take(listed).map(|tag| format!("`{tag}`")));
    match tags.count() {
        0 => {}
        more => names.push(format!("and {} more", Count(more as u64))),
    }
    let list = names.join(", ");
    (!list.is_empty()).then(|| format!("Limits on tags that the program has never used: {list}"))
}

impl Report {
    pub fn text(&self, exact: bool) -> String {
        // No row outweighs its parent, and a tie goes to the shallower row. So every row that is
        // shown has its ancestors shown too.
        let mut largest: Vec<&Row> = self.rows.iter().filter(|row| !is_own(row)).collect();
        largest.sort_by_key(|row| (Reverse(weight(row)), depth(row)));
        let shown = largest.iter().take(MAX_ROWS).map(|row| &*row.name).collect();
        let external = self.total.external_bytes > 0;
        let transients = self.rows.iter().any(|row| row.transients.is_some());
        let budgets = || self.rows.iter().map(Row::shown_budget).chain([self.budget]);
        let mut limits = Limit::ALL.to_vec();
        limits.retain(|kind| budgets().any(|budget| budget.limit(*kind).is_some()));
        let mut columns = vec!["live", "peak", "blocks", "committed", "reserved"];
        columns.extend(external.then_some("external"));
        columns.extend(["open", "largest"].into_iter().filter(|_| transients));
        columns.extend(limits.iter().map(|kind| kind.name()));
        let table = Table::new(&columns, "tag");
        let mut layout = Layout { table, exact, external, limits, transients, shown };
        let margin = Margin { has_peak: true, budget: self.budget, transients: None };
        layout.line(self.total, margin, "total".into());
        layout.list(&branches(&self.rows, 0), 2);

        let (ledger, total) = (self.ledger, self.total);
        let mut text = format!(
            "{}{} allocations of {} so far; bootstrap ledger: {} of {} records used",
            layout.table,
            cell(Count(total.allocations), exact),
            cell(Bytes(total.allocated_bytes), exact) + if exact { " bytes" } else { "" },
            ledger.used,
            ledger.capacity,
        );
        if let Some(usage) = self.tag("untagged/overflow") {
            let charged = cell(Bytes(usage.charged_bytes), exact);
            text += &format!(
                "\nStatic tags past the limit of 60,000 count under untagged/overflow: {charged}"
            );
        }
        let listed = if exact { usize::MAX } else { MAX_UNUSED_LIMITS };
        if let Some(warning) = describe_unused_limits(self.unused_limits(), listed) {
            text += &format!("\n{warning}");
        }
        if ledger.lost > 0 {
            text +=
                &format!("\n{} early records were lost: no metadata could be mapped", ledger.lost);
        }
        if !self.counts_heap {
            text += "\nThe heap is not being counted: nmt::Nmt is not the global allocator";
        }
        text
    }
}

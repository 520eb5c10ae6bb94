//! A report as a table for people.

use std::cmp::Reverse;

use super::tree::{self, Line, Subtree, is_nmt};
use super::{Report, Row, Transients};
use crate::figures::{Budget, Limit, Usage};
use crate::text::{Bytes, Count, Table, cell};

/// How many rows of users' tags are shown. The smaller ones are summed up under their parents.
const MAX_ROWS: usize = 40;
const MAX_UNUSED_LIMITS: usize = 10;

fn weight(total: &Usage) -> impl Ord + use<> {
    Reverse((
        total.charged_bytes,
        total.committed_bytes,
        total.peak_charged_bytes,
        total.reserved_bytes,
    ))
}

struct Layout {
    table: Table,
    exact: bool,
    external: bool,
    /// The kinds of limit that have a column.
    limits: Vec<Limit>,
    transients: bool,
}

/// What a line shows beside its figures.
#[derive(Default)]
struct Margin {
    has_peak: bool,
    budget: Budget,
    transients: Option<Transients>,
}

impl Layout {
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
        let mut largest: Vec<&Row> = self.rows.iter().filter(|row| !is_nmt(&row.name)).collect();
        largest.sort_by_key(|row| (weight(&row.total), row.name.matches('/').count()));
        largest.truncate(MAX_ROWS);
        let listed = |siblings: &[Subtree]| {
            let is_shown = |it: &&Subtree| {
                exact || is_nmt(it.name) || largest.iter().any(|row| row.name() == it.name)
            };
            let count = siblings.iter().take_while(is_shown).count();
            // A line that sums up one leaf says less than the leaf's own.
            count + usize::from(matches!(&siblings[count..], [leaf] if leaf.children.is_empty()))
        };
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
        let mut layout = Layout { table, exact, external, limits, transients };
        let margin = Margin { has_peak: true, budget: self.budget, transients: None };
        layout.line(self.total, margin, "total".into());
        let totals = self.rows.iter().map(|row| (row.name(), row.total));
        let tops = tree::build(totals, |node| weight(&node.total));
        tree::outline(&tops, "  ", &listed, &mut |indent, line| match line {
            Line::Tag(node) => {
                let margin = |row: &Row| Margin {
                    has_peak: true,
                    budget: row.shown_budget(),
                    transients: row.transients,
                };
                let margin = self.row(node.name).map(margin).unwrap_or_default();
                layout.line(node.total, margin, format!("{indent}{}", node.label()));
            }
            Line::Rest(count, sum) => layout.line(
                sum,
                Margin::default(),
                format!("{indent}({} more)", Count(count as u64)),
            ),
        });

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

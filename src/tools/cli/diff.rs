//! `nmt diff`: what changed between two samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::args::Style;
use super::summary::{COLUMNS, kernel_figures};
use super::text::{elapsed, plain};
use super::view::View;
use crate::readers::table::Table;
use crate::tools::recording::sample::{Figure, FigureValues};

/// Without `--all`, this many rows are listed from each end.
const LISTED: usize = 25;

pub(super) struct Comparison<'a> {
    pub before: View<'a>,
    pub after: View<'a>,
    /// The tags that changed, largest growth first. Each is without its descendants, so that the
    /// first row is the one that grew and not its ancestor, and the rows add up.
    pub rows: Vec<Change<'a>>,
    by: Figure,
}

#[derive(Default)]
pub(super) struct Change<'a> {
    pub name: &'a str,
    pub before: FigureValues,
    pub after: FigureValues,
}

impl Change<'_> {
    pub fn growth(&self, figure: Figure) -> i128 {
        i128::from(self.after[figure]) - i128::from(self.before[figure])
    }
}

fn columns() -> impl Iterator<Item = (&'static str, Figure)> {
    COLUMNS.into_iter().filter(|(_, figure)| !figure.is_peak())
}

impl<'a> Comparison<'a> {
    pub fn new(before: View<'a>, after: View<'a>, by: Figure) -> Comparison<'a> {
        let mut changes = BTreeMap::<&str, Change>::new();
        for row in &before.sample.rows {
            changes.entry(&row.name).or_default().before += &row.own;
        }
        for row in &after.sample.rows {
            changes.entry(&row.name).or_default().after += &row.own;
        }
        let mut rows: Vec<_> =
            changes.into_iter().map(|(name, change)| Change { name, ..change }).collect();
        rows.retain(|row| columns().any(|(_, figure)| row.growth(figure) != 0));
        rows.sort_by_key(|row| Reverse((row.growth(by), row.growth(Figure::Committed))));
        Comparison { before, after, rows, by }
    }

    pub fn total(&self) -> Change<'static> {
        Change { name: "total", before: self.before.sample.total, after: self.after.sample.total }
    }

    pub fn render(&self, style: &Style) -> String {
        let unit = style.unit;
        let mut text = String::new();
        for (side, view) in [("From", &self.before), ("To  ", &self.after)] {
            let (process, at) = (plain(&view.process()), elapsed(view.sample.time));
            text += &format!("{side} {process} at {at}: {}\n", kernel_figures(view.sample, unit));
        }
        if let (Some(before), Some(after)) = (self.before.sample.rss, self.after.sample.rss) {
            text += &format!("RSS changed by {}\n", unit.change(Figure::Committed, before, after));
        }
        if self.rows.is_empty() {
            return text + "\nNo tag changed.\n";
        }

        let mut table = Table::default();
        let now = columns()
            .find(|(_, figure)| *figure == self.by)
            .map(|(title, _)| format!("{title} now"));
        table.add(
            columns().map(|(title, _)| title.to_owned()).chain(now),
            "tag, without its children",
        );
        let mut add = |row: &Change| {
            let changes = columns()
                .map(|(_, figure)| unit.change(figure, row.before[figure], row.after[figure]));
            table.add(changes.chain([unit.figure(self.by, row.after[self.by])]), plain(row.name));
        };
        let listed = if style.all { usize::MAX } else { LISTED };
        let (grown, rest) = self.rows.split_at(listed.min(self.rows.len()));
        let (middle, shrunk) = rest.split_at(rest.len().saturating_sub(listed));
        grown.iter().for_each(&mut add);
        if !middle.is_empty() {
            let name = format!("({} more; see --all)", middle.len());
            let mut sum = Change { name: &name, ..Change::default() };
            for row in middle {
                sum.before += &row.before;
                sum.after += &row.after;
            }
            add(&sum);
        }
        shrunk.iter().for_each(&mut add);
        add(&self.total());
        text + "\n" + &table.to_string()
    }
}

//! `nmt diff`: what changed between two samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nmt_model::figures::{Figure, Usage};
use nmt_model::recording::ResidentTable;
use nmt_model::recording::heaviest::{Heaviest, Placement};
use nmt_model::text::Table;

use super::summary::{COLUMNS, kernel_figures};
use crate::args::Style;
use crate::sites;
use crate::terminal::text::{Unit, elapsed, plain};
use crate::view::{View, details, owners};

/// Without `--all`, this many subtrees that grew are listed, and as many that shrank.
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
    pub before: Usage,
    pub after: Usage,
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
            changes.entry(&row.name).or_default().before.include(&row.own);
        }
        for row in &after.sample.rows {
            changes.entry(&row.name).or_default().after.include(&row.own);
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
        let sites = sites::text::diff(&self.before, &self.after, style);
        [vec![text, self.tag_table(style)], sites, vec![self.resident_table(unit)]]
            .concat()
            .join("\n")
    }

    /// The tables that describe the two sides. Where one table is the best for both, the earlier side
    /// gets the best of those before it.
    pub fn resident(&self) -> Option<(&'a ResidentTable, &'a ResidentTable)> {
        let (before, after) = self.before.resident().zip(self.after.resident())?;
        if !std::ptr::eq(before, after) {
            return Some((before, after));
        }
        let View { sample, recording, .. } = self.before;
        let earlier = recording.resident.iter().filter(|table| table.time < after.time);
        let before = details::table_for(sample, earlier);
        Some((before.filter(|_| sample.time < self.after.sample.time)?, after))
    }

    fn tag_table(&self, style: &Style) -> String {
        if self.rows.is_empty() {
            return "No tag changed.\n".into();
        }
        let unit = style.unit;
        let mut table = Table::default();
        let now = columns()
            .find(|(_, figure)| *figure == self.by)
            .map(|(title, _)| format!("{title} now"));
        table.add(
            columns().map(|(title, _)| title.to_owned()).chain(now),
            "tag, without its children",
        );
        let mut add = |row: &Change, name: &str| {
            let changes = columns()
                .map(|(_, figure)| unit.change(figure, row.before[figure], row.after[figure]));
            table.add(changes.chain([unit.figure(self.by, row.after[self.by])]), plain(name));
        };
        if style.all || self.rows.len() <= 2 * LISTED {
            self.rows.iter().for_each(|row| add(row, row.name));
        } else {
            // Each sign has its own places, so that much shrinking cannot hide a leak.
            let first_shrunk = self.rows.partition_point(|row| row.growth(self.by) >= 0);
            let (grown, shrunk) = self.rows.split_at(first_shrunk);
            for (name, row) in [grown, shrunk].into_iter().flat_map(|rows| self.heaviest(rows)) {
                add(&row, &name);
            }
        }
        add(&self.total(), "total");
        table.to_string()
    }

    /// Cuts down rows that all changed in one direction, and names them.
    fn heaviest(&self, rows: &[Change<'a>]) -> Vec<(String, Change<'a>)> {
        let weight = |row: &Change| row.after[self.by].abs_diff(row.before[self.by]);
        let heaviest = Heaviest::new(rows.iter().map(|row| (row.name, weight(row))), LISTED);
        let mut sums = BTreeMap::<Placement, (usize, Change)>::new();
        for row in rows {
            let (count, sum) = sums.entry(heaviest.place(row.name)).or_default();
            *count += 1;
            sum.before.include(&row.before);
            sum.after.include(&row.after);
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|(place, (_, sum))| {
            (*place == Placement::SumUnder(None), Reverse(sum.growth(self.by)))
        });
        let name = |place: Placement, count| place.name(&format!("({count} more; see --all)"));
        sums.into_iter().map(|(place, (count, sum))| (name(place, count), sum)).collect()
    }

    fn resident_table(&self, unit: Unit) -> String {
        let Some((before, after)) = self.resident() else {
            return "Memory outside the tags is not compared: that takes a resident table for each side.\n".into();
        };
        let mut rows = owners::others(before, after);
        rows.retain(|row| row.growth() != 0);
        rows.extend([owners::tags(before, after), owners::total(before, after)]);
        let (from, to) = (elapsed(before.time), elapsed(after.time));
        let title = format!("owner, in the tables taken at {from} and {to}");
        let mut table = Table::new(&["resident", "resident now"], &title);
        for row in rows {
            let change = unit.change(Figure::Committed, row.before, row.after);
            table.add([change, unit.size(row.after)], plain(row.name));
        }
        table.to_string()
    }
}

//! How the resident memory that no tag holds, such as the C heap, changed between two tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nmt_model::recording::{ResidentRow, ResidentTable};

#[derive(Default)]
pub(crate) struct ResidentChange<'a> {
    pub name: &'a str,
    pub before: u64,
    pub after: u64,
}

impl ResidentChange<'_> {
    pub fn growth(&self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }
}

/// A row for each owner that is not a tag, largest growth first.
pub(crate) fn others<'a>(
    before: &'a ResidentTable,
    after: &'a ResidentTable,
) -> Vec<ResidentChange<'a>> {
    let mut changes = BTreeMap::<&str, ResidentChange>::new();
    for row in &before.others {
        changes.entry(&row.name).or_default().before = row.bytes;
    }
    for row in &after.others {
        changes.entry(&row.name).or_default().after = row.bytes;
    }
    let mut rows: Vec<_> =
        changes.into_iter().map(|(name, change)| ResidentChange { name, ..change }).collect();
    rows.sort_by_key(|row| Reverse(row.growth()));
    rows
}

/// All tags as one row. With [`others`], it adds up to [`total`].
pub(crate) fn tags(before: &ResidentTable, after: &ResidentTable) -> ResidentChange<'static> {
    let sum = |rows: &[ResidentRow]| rows.iter().map(|row| row.bytes).fold(0, u64::saturating_add);
    ResidentChange { name: "all tags", before: sum(&before.tags), after: sum(&after.tags) }
}

pub(crate) fn total(before: &ResidentTable, after: &ResidentTable) -> ResidentChange<'static> {
    ResidentChange { name: "total (RSS)", before: before.rss, after: after.rss }
}

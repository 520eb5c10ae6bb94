//! How the resident memory that no tag holds, such as the C heap, changed between two tables.

use std::cmp::Reverse;

use nmt_model::report::{Change, changes};
use nmt_model::resident::Resident;

/// A row for each owner that is not a tag, largest growth first.
pub(crate) fn others<'a>(before: &'a Resident, after: &'a Resident) -> Vec<Change<'a, u64>> {
    let mut rows = changes(before.others(), after.others());
    rows.sort_by_key(|row| Reverse(row.growth()));
    rows
}

/// All tags as one row. With [`others`], it adds up to [`total`].
pub(crate) fn tags(before: &Resident, after: &Resident) -> Change<'static, u64> {
    let sum = |it: &Resident| it.tags().iter().map(|tag| tag.1).fold(0, u64::saturating_add);
    Change { name: "all tags", before: sum(before), after: sum(after) }
}

pub(crate) fn total(before: &Resident, after: &Resident) -> Change<'static, u64> {
    Change { name: "total (RSS)", before: before.rss, after: after.rss }
}

//! What changed between two reports.

use std::cmp::Reverse;
use std::time::Duration;

use super::tree::is_nmt;
use super::{Report, changes};
use crate::figures::Usage;
use crate::text::{Bytes, Count, Table, cell};

/// How many rows the text has, unless it is exact.
const MAX_ROWS: usize = 40;

/// What changed since a baseline.
#[derive(Clone, Debug)]
pub struct Diff {
    pub elapsed: Duration,
    pub total: DiffRow,
    pub rows: Vec<DiffRow>,
}

macro_rules! diff_row {
    ($($field:ident)*) => {
        /// How the figures of one tag, with its descendants, have changed.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        pub struct DiffRow {
            /// The tag's whole name.
            pub name: String,
            $(#[doc = concat!("The change in [`Usage::", stringify!($field), "`].")] pub $field: i64,)*
        }

        impl DiffRow {
            fn new(name: &str, now: Usage, then: Usage) -> DiffRow {
                DiffRow { name: name.into(), $($field: now.$field.wrapping_sub(then.$field) as i64,)* }
            }

            fn is_change(&self) -> bool {
                $(self.$field != 0)||*
            }
        }
    };
}

diff_row! {
    live_bytes live_blocks allocated_bytes allocations reserved_bytes committed_bytes
    mapped_reserved_bytes mapped_committed_bytes external_bytes charged_bytes
}

impl Report {
    /// What changed since `baseline`. A row that only one of the two has counts as zero in the other.
    pub fn diff(&self, baseline: &Report) -> Diff {
        let [before, after] =
            [baseline, self].map(|it| it.rows.iter().map(|row| (row.name(), row.total)));
        let rows =
            changes(before, after).into_iter().map(|it| DiffRow::new(it.name, it.after, it.before));
        let mut rows = Vec::from_iter(rows.filter(DiffRow::is_change));
        rows.sort_by_key(|row| {
            (is_nmt(&row.name), Reverse((row.charged_bytes, row.committed_bytes)))
        });
        let elapsed = self.instant.saturating_duration_since(baseline.instant);
        Diff { elapsed, total: DiffRow::new("total", self.total, baseline.total), rows }
    }
}

impl Diff {
    /// With `exact`, it has every row, in exact bytes.
    pub fn text(&self, exact: bool) -> String {
        let signed = |change: i64, magnitude: String| match change {
            0 => "0".to_string(),
            1.. => format!("+{magnitude}"),
            _ => format!("-{magnitude}"),
        };
        let bytes = |change: i64| signed(change, cell(Bytes(change.unsigned_abs()), exact));
        let count = |change: i64| signed(change, cell(Count(change.unsigned_abs()), exact));
        let external = self.rows.iter().any(|row| row.external_bytes != 0);
        let columns = ["live", "blocks", "committed", "reserved", "allocations", "external"];
        let mut table = Table::new(&columns[..5 + usize::from(external)], "tag");

        // The largest changes are shown, whichever their sign. A row includes its descendants, so a
        // subtree of many small changes competes as a whole.
        let size = |row: &DiffRow| {
            row.charged_bytes.unsigned_abs().max(row.committed_bytes.unsigned_abs())
        };
        let mut shown: Vec<usize> = (0..self.rows.len()).collect();
        shown.sort_by_key(|index| Reverse(size(&self.rows[*index])));
        shown.truncate(if exact { usize::MAX } else { MAX_ROWS });
        shown.sort_unstable();
        for row in [&self.total].into_iter().chain(shown.iter().map(|index| &self.rows[*index])) {
            let mut cells = vec![
                bytes(row.live_bytes),
                count(row.live_blocks),
                bytes(row.committed_bytes),
                bytes(row.reserved_bytes),
                count(row.allocations),
            ];
            cells.extend(external.then(|| bytes(row.external_bytes)));
            table.add(cells, row.name.clone());
        }
        let hidden = match self.rows.len() - shown.len() {
            0 => String::new(),
            rows => format!("; {} smaller changes are left out", Count(rows as u64)),
        };
        format!("{table}changes in {:.1?}{hidden}", self.elapsed)
    }
}

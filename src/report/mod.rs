//! The live summary: every tag's figures at one time.

mod collect;
mod transients;

use std::fmt;
use std::time::{Duration, SystemTime};

use nmt_model::report as model;
pub use nmt_model::report::{DiffRow, Row, Transients};
use nmt_system::procfs::Process;
use nmt_system::{cgroup, rss};

use crate::front::scope::as_reader;
use crate::{Budget, Usage};

/// Takes a report.
///
/// It reads counters only, so its cost does not depend on the size of the heap, and it stops no
/// thread's fast path. The report's own memory counts under `nmt`.
pub fn report() -> Report {
    Report(as_reader(collect::collect))
}

/// Every tag's figures at one time.
///
/// `Display` gives a table with the largest tags first, and `{:#}` one with every row in exact bytes.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
pub struct Report(pub(crate) model::Report);

impl Report {
    /// The whole process, `nmt` included.
    pub fn total(&self) -> Usage {
        self.0.total
    }

    /// The tag with this name and its descendants, if it has a row.
    pub fn tag(&self, name: &str) -> Option<Usage> {
        self.0.tag(name)
    }

    /// Every row, by name, each directly before its descendants.
    pub fn rows(&self) -> &[Row] {
        &self.0.rows
    }

    /// The limits of the whole process.
    pub fn budget(&self) -> Budget {
        self.0.budget
    }

    /// When it was taken.
    pub fn taken_at(&self) -> SystemTime {
        self.0.taken_at
    }

    /// Whether [`Nmt`](crate::Nmt) is the global allocator. If not, only what goes through nmt counts.
    pub fn counts_heap(&self) -> bool {
        self.0.counts_heap
    }

    /// What changed since `baseline`. A row that only one of the two has counts as zero in the other.
    pub fn diff(&self, baseline: &Report) -> Diff {
        Diff(as_reader(|| self.0.diff(&baseline.0)))
    }

    /// The report in Prometheus's text format, version 0.0.4. docs/metrics.md lists the metrics.
    ///
    /// Sums over the `tag` label are right, and counters never fall. Transient tags count within
    /// their lasting ancestor. The RSS and the cgroup's figures are read during this call, and are
    /// left out where the system has none.
    ///
    /// ```
    /// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
    /// let page = nmt::Tag::named("db/cache")?.scope(|| vec![0u8; 8192]);
    /// assert!(nmt::report().prometheus().contains("nmt_live_bytes{tag=\"db/cache\"} 8192\n"));
    /// # Ok::<(), nmt::Error>(())
    /// ```
    pub fn prometheus(&self) -> String {
        let text = as_reader(|| {
            let cgroup = cgroup::of(Process::Own).ok().flatten();
            self.0.prometheus(rss::rss_of(Process::Own).ok(), cgroup.as_ref())
        });
        // The copy is the caller's.
        text.clone()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&as_reader(|| self.0.text(f.alternate())))
    }
}

/// What changed since a baseline. `Display` gives a table, and `{:#}` every row in exact bytes.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
pub struct Diff(model::Diff);

impl Diff {
    /// The rows that changed, with the largest growth in charged bytes first and `nmt` last.
    pub fn rows(&self) -> &[DiffRow] {
        &self.0.rows
    }

    /// The row with this name, if it changed.
    pub fn tag(&self, name: &str) -> Option<&DiffRow> {
        self.0.rows.iter().find(|row| row.name == name)
    }

    /// The whole process.
    pub fn total(&self) -> &DiffRow {
        &self.0.total
    }

    /// The time from the baseline to the report; zero if the baseline is the later one.
    pub fn elapsed(&self) -> Duration {
        self.0.elapsed
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&as_reader(|| self.0.text(f.alternate())))
    }
}

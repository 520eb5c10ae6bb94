//! Turns what the allocator and the kernel say into records, and samples back into [`Usage`].

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::front::scope::is_global;
use crate::readers::procfs::Process;
use crate::readers::resident::{Cgroup, Owner, Resident, peak_rss_of, rss_of};
use crate::tools::recording::heaviest::{Heaviest, OTHERS};
use crate::tools::recording::model::{ResidentRow, ResidentTable, Start};
use crate::tools::recording::sample::{
    self, BudgetRow, Figure, FigureValues, TagRow, TransientRow,
};
use crate::{Budget, Limit, Report, Usage};

/// One moment of a sampler's history.
#[derive(Clone, Debug)]
pub struct Sample(sample::Sample);

impl Sample {
    pub(super) fn new(sample: sample::Sample) -> Sample {
        Sample(sample)
    }

    /// When it was taken, counted from the sampler's start.
    pub fn elapsed(&self) -> Duration {
        self.0.time
    }

    /// The process's resident set size. Only Linux tells.
    pub fn rss_bytes(&self) -> Option<u64> {
        self.0.rss
    }

    /// What the kernel holds against the cgroup's limit, or without a limit, the cgroup's usage.
    pub fn cgroup_usage_bytes(&self) -> Option<u64> {
        self.0.cgroup_usage
    }

    /// The cgroup's effective limit, if it has one.
    pub fn cgroup_limit_bytes(&self) -> Option<u64> {
        self.0.cgroup_limit
    }

    /// The whole process, `nmt` included.
    pub fn total(&self) -> Usage {
        usage(&self.0.total)
    }

    /// A tag with its descendants.
    pub fn tag(&self, name: &str) -> Option<Usage> {
        self.tags().find(|(found, _)| *found == name).map(|(_, usage)| usage)
    }

    /// Every tag with its descendants, by name. Where there are too many for the history, the
    /// smallest are summed up in rows whose last part is `(others)`.
    pub fn tags(&self) -> impl Iterator<Item = (&str, Usage)> {
        self.0.subtrees().into_iter().map(|(name, total)| (name, usage(&total)))
    }
}

fn field(usage: &mut Usage, figure: Figure) -> &mut u64 {
    match figure {
        Figure::Live => &mut usage.live_bytes,
        Figure::Blocks => &mut usage.live_blocks,
        Figure::PeakLive => &mut usage.peak_live_bytes,
        Figure::Allocated => &mut usage.allocated_bytes,
        Figure::Allocations => &mut usage.allocations,
        Figure::Reserved => &mut usage.reserved_bytes,
        Figure::Committed => &mut usage.committed_bytes,
        Figure::PeakCommitted => &mut usage.peak_committed_bytes,
        Figure::MappedReserved => &mut usage.mapped_reserved_bytes,
        Figure::MappedCommitted => &mut usage.mapped_committed_bytes,
        Figure::External => &mut usage.external_bytes,
        Figure::Charged => &mut usage.charged_bytes,
        Figure::PeakCharged => &mut usage.peak_charged_bytes,
    }
}

fn usage(figures: &FigureValues) -> Usage {
    let mut usage = Usage::default();
    Figure::ALL.into_iter().for_each(|figure| *field(&mut usage, figure) = figures[figure]);
    usage
}

/// The peaks come from `total`, and the rest from `own`.
fn figures(mut own: Usage, mut total: Usage) -> FigureValues {
    FigureValues(
        Figure::ALL
            .map(|figure| *field(if figure.is_peak() { &mut total } else { &mut own }, figure)),
    )
}

pub(super) fn start(interval: Duration) -> Start {
    let executable = std::env::current_exe()
        .or_else(|_| crate::readers::procfs::own("exe").read_link())
        .unwrap_or_default();
    Start {
        wall_clock: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
        pid: std::process::id(),
        interval,
        heap_is_counted: is_global(),
        // The arguments are left out: they may hold secrets.
        program: executable
            .file_name()
            .map_or("program".into(), |name| name.to_string_lossy().into()),
        nmt_version: env!("CARGO_PKG_VERSION").into(),
    }
}

pub(super) fn sample(time: Duration, cgroup: Option<&Cgroup>) -> sample::Sample {
    sample_of(time, &crate::report(), Some(Process::Own), cgroup)
}

/// `report` is about `process`, or without one, about a core.
pub(crate) fn sample_of(
    time: Duration,
    report: &Report,
    process: Option<Process>,
    cgroup: Option<&Cgroup>,
) -> sample::Sample {
    let row =
        |row: &crate::Row| TagRow { name: row.name().into(), own: figures(row.own(), row.total()) };
    let budget = |(tag, budget, used, refusals): (Option<&str>, Budget, _, _)| BudgetRow {
        tag: tag.unwrap_or_default().into(),
        limits: Limit::ALL.map(|kind| budget.limit(kind)),
        used,
        refusals,
    };
    let transient = |row: &crate::Row| {
        row.transients().map(|it| TransientRow {
            tag: row.name().into(),
            open: it.open,
            largest: it.largest_charged_bytes,
            limits: Limit::ALL.map(|kind| it.largest_budget.limit(kind)),
        })
    };
    sample::Sample {
        time,
        rss: process.and_then(|process| rss_of(process).ok()),
        cgroup_usage: cgroup.map(|cgroup| cgroup.limited_usage_bytes),
        cgroup_limit: cgroup.and_then(|cgroup| cgroup.limit_bytes),
        total: figures(report.total(), report.total()),
        rows: report.rows().iter().map(row).collect(),
        peak_rss: process.and_then(peak_rss_of),
        cgroup_working_set: cgroup.map(|cgroup| cgroup.limited_working_set_bytes),
        unused_limits: report.unused_limits().map(String::from).collect(),
        budgets: report.budgets().map(budget).collect(),
        transients: report.rows().iter().filter_map(transient).collect(),
    }
}

/// The `count` heaviest subtrees of tags are listed, and the rest are summed up under their ancestors.
pub(crate) fn resident(time: Duration, resident: &Resident, count: usize) -> ResidentTable {
    let mut table = ResidentTable { time, rss: resident.rss_bytes(), ..ResidentTable::default() };
    let entry = |name: &str, bytes| ResidentRow { name: name.into(), bytes };
    for row in resident.rows().iter().filter(|row| row.resident_bytes > 0) {
        let rows = if row.owner == Owner::Tag { &mut table.tags } else { &mut table.others };
        rows.push(entry(&row.name, row.resident_bytes));
        // A mapping of less than a mebibyte explains too little to be worth its room in the file.
        for mapping in row.largest.iter().filter(|mapping| mapping.resident_bytes >= 1 << 20) {
            let name = format!("in {}, at {:#x} {}", row.name, mapping.start, mapping.name);
            table.notes.push(entry(name.trim_end(), mapping.resident_bytes));
        }
    }
    table.tags = heaviest(&table.tags, count);
    let cgroup = resident.cgroup();
    let notes = [
        ("in transparent huge pages", Some(resident.transparent_huge_page_bytes())),
        ("swap, not in RSS", Some(resident.swap_bytes())),
        ("hugetlb pages, not in RSS", Some(resident.hugetlb_bytes())),
        ("the cgroup's page cache", cgroup.and_then(|cgroup| cgroup.file_bytes)),
        ("the cgroup's kernel memory", cgroup.and_then(|cgroup| cgroup.kernel_bytes)),
    ];
    table.notes.extend(notes.into_iter().filter_map(|(name, bytes)| Some(entry(name, bytes?))));
    table
}

fn heaviest(tags: &[ResidentRow], count: usize) -> Vec<ResidentRow> {
    let heaviest = Heaviest::new(tags.iter().map(|tag| (tag.name.as_str(), tag.bytes)), count);
    let mut sums = BTreeMap::<String, u64>::new();
    for tag in tags {
        *sums.entry(heaviest.place(&tag.name).name(OTHERS)).or_default() += tag.bytes;
    }
    let mut rows =
        Vec::from_iter(sums.into_iter().map(|(name, bytes)| ResidentRow { name, bytes }));
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    rows
}

//! Turns a report and a resident table into what a recording keeps of them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::heaviest::{Heaviest, OTHERS};
use super::model::{ResidentRow, ResidentTable};
use super::sample::{Sample, TagRow};
use crate::report::{Report, Row};
use crate::resident::{Cgroup, Owner, Resident};

impl Sample {
    /// It has no RSS yet.
    pub fn of(time: Duration, report: &Report, cgroup: Option<&Cgroup>) -> Sample {
        let row = |row: &Row| TagRow { name: row.name().into(), own: row.own() };
        let transient = |row: &Row| Some((row.name().into(), row.transients()?));
        Sample {
            time,
            rss: None,
            cgroup_usage: cgroup.map(|cgroup| cgroup.limited_usage_bytes),
            cgroup_limit: cgroup.and_then(|cgroup| cgroup.limit_bytes),
            total: report.total,
            rows: report.rows.iter().map(row).collect(),
            peak_rss: None,
            cgroup_working_set: cgroup.map(|cgroup| cgroup.limited_working_set_bytes),
            unused_limits: report.unused_limits().map(String::from).collect(),
            budgets: report.budgets().collect(),
            transients: report.rows.iter().filter_map(transient).collect(),
        }
    }
}

/// The `count` heaviest subtrees of tags are listed, and the rest are summed up under their ancestors.
pub fn resident(time: Duration, resident: &Resident, count: usize) -> ResidentTable {
    let mut table = ResidentTable { time, rss: resident.rss_bytes(), ..ResidentTable::default() };
    let entry = |name: &str, bytes| ResidentRow { name: name.into(), bytes };
    for row in resident.rows.iter().filter(|row| row.resident_bytes > 0) {
        let rows = if row.owner == Owner::Tag { &mut table.tags } else { &mut table.others };
        rows.push(entry(&row.name, row.resident_bytes));
        // A mapping of less than a mebibyte explains too little to be worth its room in the file.
        for mapping in row.largest.iter().filter(|mapping| mapping.resident_bytes >= 1 << 20) {
            let name = format!("in {}, at {:#x} {}", row.name, mapping.start, mapping.name);
            table.notes.push(entry(name.trim_end(), mapping.resident_bytes));
        }
    }
    table.tags = heaviest(&table.tags, count);
    let cgroup = resident.cgroup.as_ref();
    let notes = [
        ("in transparent huge pages", Some(resident.transparent_huge_bytes)),
        ("swap, not in RSS", Some(resident.swap_bytes)),
        ("hugetlb pages, not in RSS", Some(resident.hugetlb_bytes)),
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

//! The kernel's running count of the process's resident memory.

use std::io::Error;
use std::time::Duration;

use nmt_model::recording::Sample;
use nmt_model::report::Report;
use nmt_model::resident::Cgroup;
use nmt_model::resident::cgroup::number;

use crate::procfs::{self, Process};

pub fn rss_of(process: Process) -> Result<u64, Error> {
    procfs::require_linux("the resident set size")?;
    let path = &process.entry("statm");
    let text = procfs::read(path)?;
    let pages = text.split(|&byte| byte == b' ').nth(1).and_then(number);
    let pages = pages.ok_or_else(|| procfs::not_a_number(path, &text))?;
    Ok(pages * crate::page_size() as u64)
}

/// Returns the highest that the resident set size has been since the process started.
fn peak_rss_of(process: Process) -> Option<u64> {
    procfs::require_linux("the resident set size").ok()?;
    process.status("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u64>().ok()?.checked_mul(1024)
}

/// `report` with what the kernel says now. It is about `process`, or without one, about a core.
pub fn sample(
    time: Duration,
    report: &Report,
    process: Option<Process>,
    cgroup: Option<&Cgroup>,
) -> Sample {
    let (rss, peak_rss) = (process.and_then(|it| rss_of(it).ok()), process.and_then(peak_rss_of));
    Sample { rss, peak_rss, ..Sample::of(time, report, cgroup) }
}

//! The kernel's running count of the process's resident memory.

use super::parse::cgroup::number;
use crate::Error;
use crate::readers::procfs::{self, Process};

/// Returns the process's resident set size, at the cost of reading one small file.
///
/// This is the figure that `top` shows. The kernel updates it in batches, so it can differ
/// slightly from [`Resident::rss_bytes`](super::Resident::rss_bytes), which counts pages.
///
/// # Errors
///
/// If the system is not Linux, or `/proc` is missing.
pub fn rss_bytes() -> Result<u64, Error> {
    rss_of(Process::Own)
}

pub(crate) fn rss_of(process: Process) -> Result<u64, Error> {
    procfs::require_linux("the resident set size")?;
    let path = &process.entry("statm");
    let text = procfs::read(path)?;
    let pages = text.split(|&byte| byte == b' ').nth(1).and_then(number);
    let pages = pages.ok_or_else(|| procfs::not_a_number(path, &text))?;
    Ok(pages * crate::vm::page_size() as u64)
}

/// Returns the highest that the resident set size has been since the process started.
pub(crate) fn peak_rss_of(process: Process) -> Option<u64> {
    procfs::require_linux("the resident set size").ok()?;
    let status = procfs::read(&process.entry("status")).ok()?;
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"VmHWM:"))?;
    number(line.strip_suffix(b"kB")?.trim_ascii())?.checked_mul(1024)
}

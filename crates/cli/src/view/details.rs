//! Chooses the resident table, or the like, that best describes a sample.
//!
//! Those are taken far less often than samples, and a spike may have come or gone in between. So
//! likeness comes first, and time decides among those that are about as alike.

use std::time::Duration;

use nmt_model::recording::Sample;
use nmt_model::resident::Resident;

/// Only this many of those nearest in time are compared, since a profile has to be unpacked for it.
const CANDIDATES: usize = 16;
/// Two candidates are about as alike if they differ by one part in this many of the sample's bytes,
const TOLERANCE: u64 = 8;
/// and by this much on top, since a profile is an estimate from samples.
const NOISE: u64 = 2 << 20;

pub(crate) fn table_for<'a>(
    sample: &Sample,
    tables: impl IntoIterator<Item = &'a Resident>,
) -> Option<&'a Resident> {
    let distance = |table: &Resident| table.time.abs_diff(sample.time);
    let mismatch = |table: &Resident| sample.rss.map_or(0, |rss| rss.abs_diff(table.rss));
    best(tables, sample.rss.unwrap_or(0), distance, mismatch)
}

/// By how much two descriptions of this many bytes may differ, and still be about alike.
pub(crate) fn tolerance(bytes: u64) -> u64 {
    bytes / TOLERANCE + NOISE
}

pub(crate) fn best<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    sample_bytes: u64,
    distance: impl Fn(&T) -> Duration,
    mismatch: impl Fn(&T) -> u64,
) -> Option<&'a T> {
    let mut nearest = Vec::from_iter(items);
    nearest.sort_by_key(|item| distance(item));
    let rated = nearest.into_iter().take(CANDIDATES).map(|item| (item, mismatch(item)));
    let rated: Vec<_> = rated.collect();
    let least = rated.iter().map(|(_, mismatch)| *mismatch).min()?;
    let acceptable = least.saturating_add(tolerance(sample_bytes));
    rated.into_iter().find(|(_, mismatch)| *mismatch <= acceptable).map(|(item, _)| item)
}

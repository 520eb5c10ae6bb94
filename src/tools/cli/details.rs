//! Chooses the resident table and the heap profile that best describe a sample.
//!
//! They are taken far less often than samples, and a spike may have come or gone in between. So
//! likeness comes first, and time decides among those that are about as alike.

use std::time::Duration;

use super::stacks;
use super::text::{Unit, elapsed};
use crate::tools::recording::model::{Profile, ResidentTable};
use crate::tools::recording::sample::{Figure, Sample};

/// Only this many of those nearest in time are compared, since a profile has to be unpacked for it.
const CANDIDATES: usize = 16;
/// Two candidates are about as alike if they differ by one part in this many of the sample's bytes,
const TOLERANCE: u64 = 8;
/// and by this much on top, since a profile is an estimate from samples.
const NOISE: u64 = 2 << 20;

pub(super) fn table_for<'a>(
    sample: &Sample,
    tables: impl IntoIterator<Item = &'a ResidentTable>,
) -> Option<&'a ResidentTable> {
    let distance = |table: &ResidentTable| table.time.abs_diff(sample.time);
    let mismatch = |table: &ResidentTable| sample.rss.map_or(0, |rss| rss.abs_diff(table.rss));
    best(tables, sample.rss.unwrap_or(0), distance, mismatch)
}

/// Profiles are compared tag by tag, so that a spike is not taken for another of the same size.
pub(super) fn profile_for<'a>(sample: &Sample, profiles: &'a [Profile]) -> Option<&'a Profile> {
    let mismatch = |profile: &Profile| {
        let mut excess = stacks::in_use_by_tag(&profile.pprof);
        for (tag, live) in live_by_tag(sample) {
            let bytes = excess.entry(tag.into()).or_default();
            *bytes = bytes.abs_diff(live);
        }
        sum(excess.into_values())
    };
    best(profiles, live_bytes(sample), |profile| profile.time.abs_diff(sample.time), mismatch)
}

/// Says how far `profile` is from `sample`, in time and in bytes.
pub(super) fn describe_distance(profile: &Profile, sample: &Sample) -> String {
    let side = if profile.time < sample.time { "before" } else { "after" };
    format!(
        "the profile was taken at {}, {} {side} the sample at {}; it estimates {} in use, and the sample has {}",
        elapsed(profile.time),
        elapsed(profile.time.abs_diff(sample.time)),
        elapsed(sample.time),
        Unit::Auto.size(sum(stacks::in_use_by_tag(&profile.pprof).into_values())),
        Unit::Auto.size(live_bytes(sample)),
    )
}

/// By how much two descriptions of this many bytes may differ, and still be about alike.
pub(super) fn tolerance(bytes: u64) -> u64 {
    bytes / TOLERANCE + NOISE
}

pub(super) fn best<'a, T>(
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

/// nmt's own tags are left out, since the profiler does not sample them.
fn live_by_tag(sample: &Sample) -> impl Iterator<Item = (&str, u64)> {
    let rows = sample.rows.iter().filter(|row| row.name.split('/').next() != Some("nmt"));
    rows.map(|row| (row.name.as_str(), row.own[Figure::Live]))
}

fn live_bytes(sample: &Sample) -> u64 {
    sum(live_by_tag(sample).map(|(_, bytes)| bytes))
}

fn sum(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

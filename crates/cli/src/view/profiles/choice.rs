//! Chooses the record of a profile that describes a moment.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use nmt_model::figures::sum;
use nmt_model::profile::Pc;
use nmt_model::recording::{Profile, Sample, Stacks};

use super::version_1;
use crate::view::{Moment, View, details};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    /// The record of that moment, even if it is brief.
    Nearest,
    /// A whole one, unless the memory was elsewhere when that was taken.
    WholeIfAlike,
    Whole,
}

#[derive(Clone, Copy)]
pub(super) enum Record<'a> {
    Stacks(&'a Stacks),
    /// For the high-water mark that it has kept.
    Peak(&'a Stacks),
    Version1(&'a Profile),
}

pub(super) fn choose<'a>(view: &View<'a>, want: Want) -> Option<Record<'a>> {
    let (recording, sample) = (view.recording, view.sample);
    let records = || recording.stacks.iter().filter(|it| want != Want::Whole || !it.is_brief);
    if matches!(view.moment, Moment::Peak)
        && let Some(peak) = highest(records())
    {
        return Some(Record::Peak(peak));
    }
    let nearest = match view.moment {
        // What is written before an abort comes after the last sample.
        Moment::End => records().max_by_key(|it| (it.time, !it.is_brief)),
        _ => records().min_by_key(|it| (it.time.abs_diff(sample.time), it.is_brief)),
    };
    let Some(nearest) = nearest else {
        return likest(sample, &recording.profiles).map(Record::Version1);
    };
    let wholes = records().filter(|it| !it.is_brief);
    let whole = wholes.min_by_key(|it| it.time.abs_diff(nearest.time)).filter(|whole| {
        let is_recent = whole.time.abs_diff(nearest.time) <= recording.start.interval / 2;
        (is_recent || want == Want::WholeIfAlike) && is_like(whole, nearest)
    });
    Some(Record::Stacks(whole.unwrap_or(nearest)))
}

/// Later records repeat the high-water mark, and a whole one has more of its sites.
fn highest<'a>(records: impl Iterator<Item = &'a Stacks> + Clone) -> Option<&'a Stacks> {
    let mark = |it: &Stacks| sum(it.samples.sites.iter().map(|site| site.at_peak.bytes));
    let top = records.clone().max_by_key(|it| mark(it)).filter(|it| mark(it) > 0)?;
    let of_same_peak =
        records.filter(|it| it.samples.sampling.peaked == top.samples.sampling.peaked);
    of_same_peak.max_by_key(|it| (!it.is_brief, mark(it)))
}

/// Whether the sites of `brief` hold about as much in `whole`, and so do all the others together.
fn is_like(whole: &Stacks, brief: &Stacks) -> bool {
    const OTHERS: &[Pc] = &[Pc::NO_ROOM];
    let listed = || brief.samples.sites.iter().map(|site| (&site.stack[..], site.live.bytes));
    let stacks = HashSet::<_>::from_iter(listed().map(|(stack, _)| stack));
    let whole = whole.samples.sites.iter().map(|site| {
        (if stacks.contains(&site.stack[..]) { &site.stack } else { OTHERS }, site.live.bytes)
    });
    difference(listed(), whole) <= details::tolerance(sum(listed().map(|(_, bytes)| bytes)))
}

/// The first release took profiles rarely. They are compared tag by tag, so that a spike is not taken
/// for another of the same size.
fn likest<'a>(sample: &Sample, profiles: &'a [Profile]) -> Option<&'a Profile> {
    let live = || sample.sampled_tags().map(|(tag, bytes)| (tag.to_owned(), bytes));
    let mismatch =
        |it: &Profile| difference(version_1::in_use_by_tag(&it.pprof).into_iter(), live());
    details::best(
        profiles,
        sample.live_bytes(|_| true),
        |it| it.time.abs_diff(sample.time),
        mismatch,
    )
}

/// By how much the sums for each key differ, in all.
fn difference<K: Eq + Hash>(
    one: impl Iterator<Item = (K, u64)>,
    other: impl Iterator<Item = (K, u64)>,
) -> u64 {
    let mut excess = HashMap::<K, i128>::new();
    one.for_each(|(key, bytes)| *excess.entry(key).or_default() += i128::from(bytes));
    other.for_each(|(key, bytes)| *excess.entry(key).or_default() -= i128::from(bytes));
    sum(excess.into_values().map(|it| it.abs().try_into().unwrap_or(u64::MAX)))
}

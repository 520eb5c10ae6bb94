//! The highest RSS of a recording, and when it was reached.

use std::time::Duration;

use nmt_model::figures::Figure;
use nmt_model::recording::{Recording, Sample};

use crate::terminal::{Unit, elapsed};

/// The kernel updates its counts in batches. So a reading counts as the peak itself if it is within
/// one part in this many of the high-water mark.
const NOISE: u64 = 64;

pub(crate) struct Peak {
    pub bytes: u64,
    pub when: When,
}

#[derive(Clone, Copy)]
pub(crate) enum When {
    /// A sample or a resident table saw it.
    At(Duration),
    /// The kernel's high-water mark rose to it between these two samples.
    Between(Duration, Duration),
    BeforeRecording,
}

impl Peak {
    pub fn of(recording: &Recording) -> Option<Peak> {
        let Recording { samples, resident, .. } = recording;
        let sampled = samples.iter().filter_map(|sample| Some((sample.rss?, sample.time)));
        let (seen, time) = sampled.chain(resident.iter().map(|it| (it.rss, it.time))).max()?;
        let mark = samples.iter().filter_map(|sample| sample.peak_rss).max().unwrap_or(0);
        let when = match samples.iter().position(|sample| sample.peak_rss == Some(mark)) {
            Some(index) if mark - mark / NOISE > seen => match index {
                0 => When::BeforeRecording,
                _ => When::Between(samples[index - 1].time, samples[index].time),
            },
            _ => When::At(time),
        };
        Some(Peak { bytes: seen.max(mark), when })
    }

    pub fn describe(&self, unit: Unit) -> String {
        let when = match self.when {
            When::At(time) => format!("at {}", elapsed(time)),
            When::Between(from, to) => format!("between {} and {}", elapsed(from), elapsed(to)),
            When::BeforeRecording => "before the recording".into(),
        };
        format!("highest RSS {} {when}", unit.size(self.bytes))
    }
}

/// The sample with the highest RSS, or where that is unknown, the most committed memory.
///
/// If no sample saw even half of a spike, it is the sample after the spike, whose tags' peaks show it.
pub(crate) fn sample(recording: &Recording) -> Option<&Sample> {
    let samples = recording.samples.iter();
    let highest = samples.clone().max_by_key(|it| (it.rss, it.total[Figure::Committed]))?;
    match Peak::of(recording) {
        Some(Peak { bytes, when: When::Between(_, after) }) if Some(bytes / 2) > highest.rss => {
            samples.rev().find(|sample| sample.time == after)
        }
        _ => Some(highest),
    }
}

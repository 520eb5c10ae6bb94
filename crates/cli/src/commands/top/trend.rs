//! How each tag's charged bytes have moved lately.

use std::collections::BTreeMap;
use std::time::Duration;

use nmt_model::figures::{Figure, Usage};
use nmt_model::recording::Sample;

/// The width of a sparkline.
pub(super) const POINTS: usize = 12;

/// A few samples, evenly spaced over the window, oldest first.
pub(super) struct Trends<'a> {
    points: Vec<BTreeMap<&'a str, Usage>>,
    /// The time from the first to the last.
    pub span: Duration,
}

pub(super) struct Trend(Vec<u64>);

impl<'a> Trends<'a> {
    pub fn new(samples: &'a [Sample], window: Duration) -> Trends<'a> {
        let Some(last) = samples.last() else {
            return Trends { points: Vec::new(), span: Duration::ZERO };
        };
        let step = window.min(last.time) / (POINTS as u32 - 1);
        let mut chosen: Vec<_> = (0..POINTS as u32)
            .rev()
            .map(|back| last.time.saturating_sub(step * back))
            .filter_map(|time| samples.iter().rev().min_by_key(|sample| sample.time.abs_diff(time)))
            .collect();
        chosen.dedup_by_key(|sample| sample.time);
        let span = last.time.saturating_sub(chosen.first().unwrap_or(&last).time);
        Trends { points: chosen.into_iter().map(Sample::subtrees).collect(), span }
    }

    pub fn of(&self, name: &str) -> Trend {
        let charged = |point: &BTreeMap<&str, Usage>| {
            point.get(name).map_or(0, |total| total[Figure::Charged])
        };
        Trend(self.points.iter().map(charged).collect())
    }
}

impl Trend {
    pub fn ends(&self) -> (u64, u64) {
        (*self.0.first().unwrap_or(&0), *self.0.last().unwrap_or(&0))
    }

    pub fn growth(&self) -> i128 {
        let (first, last) = self.ends();
        i128::from(last) - i128::from(first)
    }

    /// Scaled to its own range, but to no less than a twentieth of its size, so that noise is flat.
    pub fn sparkline(&self) -> String {
        const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let low = *self.0.iter().min().unwrap_or(&0);
        let high = *self.0.iter().max().unwrap_or(&0);
        let range = (high - low).max(high / 20).max(1) as f64;
        self.0
            .iter()
            .map(|value| BARS[((value - low) as f64 / range * 7.0).round() as usize])
            .collect()
    }
}

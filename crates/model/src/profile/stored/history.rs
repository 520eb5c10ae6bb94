//! What a figure has been since sampling began, in a fixed size.
//!
//! Time is cut into equal periods, the same for every history, so that histories can be added up.
//! When all are used, each two become one. A history catches up only when its figure changes.

use std::time::Duration;

use crate::profile::Timeline;

/// Other processes read histories, so these two numbers and the fields below are fixed for good.
pub const PERIODS: usize = 32;
/// The first periods last 256 ms.
const FIRST_SHIFT: u32 = 8;

/// The logarithm of a period's milliseconds, once so many have passed.
fn shift(elapsed: u64) -> u32 {
    (elapsed / PERIODS as u64).checked_ilog2().map_or(0, |bits| bits + 1).max(FIRST_SHIFT)
}

/// The time that histories cover, in milliseconds. It stands still while the profiler does.
#[derive(Clone, Copy)]
pub struct Watch {
    pub began: u64,
    pub elapsed: u64,
}

/// What a history keeps of each period.
#[derive(Clone, Copy)]
enum Summary {
    Mean,
    Lowest,
}

impl Summary {
    fn of_nothing(self) -> f64 {
        match self {
            Summary::Mean => 0.0,
            Summary::Lowest => f64::INFINITY,
        }
    }

    /// Adds a value that lasted for a share of the period.
    fn with(self, so_far: f64, value: f64, share: f64) -> f64 {
        match self {
            Summary::Mean => so_far + value * share,
            Summary::Lowest => so_far.min(value),
        }
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct History {
    /// How far it has caught up, on the monotonic clock.
    pub until: u64,
    /// The period that `until` is in. It may take millions of small terms, so it is wider.
    pub open: f64,
    pub closed: [f32; PERIODS],
}

impl History {
    pub const EMPTY: History = History { until: 0, open: 0.0, closed: [0.0; PERIODS] };

    /// Notes that a site has `held` so many bytes since the last call.
    pub fn note(&mut self, held: u64, watch: Watch) {
        self.catch_up(Summary::Mean, held, watch);
    }

    /// The mean of each period that has ended, for a site that has `held` so many bytes since its
    /// last change.
    pub fn means(self, held: u64, watch: Watch) -> impl Iterator<Item = u64> {
        self.periods(Summary::Mean, held, watch)
    }

    /// It takes at most 16 steps for each doubling of the time since sampling began.
    fn catch_up(&mut self, summary: Summary, held: u64, watch: Watch) {
        if self.until <= watch.began {
            (self.until, self.open) = (watch.began, summary.of_nothing());
        }
        let (mut at, end) = (self.until - watch.began, watch.elapsed);
        while at < end {
            let (period, length) = (at >> shift(at), 1 << shift(at));
            let left = length - at % length;
            let step = left.min(end - at);
            self.open = summary.with(self.open, held as f64, step as f64 / length as f64);
            at += step;
            if step == left {
                self.close(summary, period as usize);
            }
        }
        self.until = watch.began + at;
    }

    fn close(&mut self, summary: Summary, period: usize) {
        self.closed[period] = std::mem::replace(&mut self.open, summary.of_nothing()) as f32;
        if period == PERIODS - 1 {
            for pair in 0..PERIODS / 2 {
                let halves = self.closed[2 * pair..][..2].iter();
                let join = |so_far, half: &f32| summary.with(so_far, f64::from(*half), 0.5);
                self.closed[pair] = halves.fold(summary.of_nothing(), join) as f32;
            }
        }
    }

    fn periods(
        mut self,
        summary: Summary,
        held: u64,
        watch: Watch,
    ) -> impl Iterator<Item = u64> + use<> {
        self.catch_up(summary, held, watch);
        let end = watch.elapsed;
        // A history that has changed since the reader looked at the clock may have longer periods.
        let longer = shift(self.until - watch.began) - shift(end);
        (0..end >> shift(end)).map(move |period| self.closed[(period >> longer) as usize] as u64)
    }
}

/// The process's live bytes as the tracker counts them, sampled or not.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Totals {
    /// What no sample stood for when sampling began.
    pub unsampled: u64,
    /// The reading at the latest sample.
    pub latest: u64,
    pub lowest: History,
}

impl Totals {
    pub const EMPTY: Totals = Totals::starting(0, 0);

    pub const fn starting(live: u64, sampled: u64) -> Totals {
        Totals { unsampled: live.saturating_sub(sampled), latest: live, lowest: History::EMPTY }
    }

    pub fn note(&mut self, live: u64, watch: Watch) {
        self.lowest.catch_up(Summary::Lowest, self.latest, watch);
        self.latest = live;
    }

    pub fn timeline(&self, watch: Watch) -> Timeline {
        Timeline {
            period: Duration::from_millis(1 << shift(watch.elapsed)),
            lowest: self.lowest.periods(Summary::Lowest, self.latest, watch).collect(),
            unsampled: self.unsampled,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEGAN: u64 = 1_000_003;

    fn after(elapsed: u64) -> Watch {
        Watch { began: BEGAN, elapsed }
    }

    #[test]
    fn agrees_with_a_list_of_every_change_from_seconds_to_years() {
        let mut random = fastrand::Rng::with_seed(5);
        for scale in 4..34 {
            let (mut history, mut totals) = (History::EMPTY, Totals::EMPTY);
            let (mut spans, mut at, mut held) = (Vec::new(), 0, 0);
            for _ in 0..random.usize(2..60) {
                let next = at + random.u64(1..1 << scale);
                spans.push((at, next, held));
                history.note(held, after(next));
                (at, held) = (next, random.u64(..1 << 20));
                totals.note(held, after(at));
            }
            let end = at + random.u64(..at * 3);
            spans.push((at, end, held));
            let timeline = totals.timeline(after(end));
            let length = timeline.period.as_millis() as u64;
            let means = Vec::from_iter(history.means(held, after(end)));
            assert_eq!((means.len() as u64, timeline.lowest.len()), (end / length, means.len()));
            assert!(length == 256 || (PERIODS / 2..PERIODS).contains(&means.len()));
            for (period, (mean, lowest)) in (0..).zip(means.into_iter().zip(timeline.lowest)) {
                let overlap = |&(from, to, held): &(u64, u64, u64)| {
                    (to.min((period + 1) * length).saturating_sub(from.max(period * length)), held)
                };
                let within = || spans.iter().map(overlap).filter(|it| it.0 > 0);
                let sum: u64 = within().map(|(time, held)| time * held).sum();
                assert!(mean.abs_diff(sum / length) <= 1, "{mean} for {}", sum / length);
                assert_eq!(Some(lowest), within().map(|it| it.1).min());
            }
        }
    }

    #[test]
    fn starts_afresh_when_sampling_does() {
        let mut history = History::EMPTY;
        history.note(100, after(60_100));
        assert!(history.means(7, Watch { began: BEGAN + 60_100, elapsed: 800 }).eq([7, 7, 7]));
    }

    #[test]
    fn a_change_after_the_readers_clock_keeps_to_the_readers_periods() {
        let mut history = History::EMPTY;
        history.note(0, after(4096));
        history.note(100, after(8200));
        let means = history.means(5, after(8190));
        assert!(means.eq([[0; 16], [100; 16]].concat().into_iter().take(31)));
    }
}

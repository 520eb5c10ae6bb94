//! Running totals of a subtree, for peaks and budgets.
//!
//! They lag the exact figures by what the shards have not published yet. No thread reads other memory
//! on the strength of a gauge's value, so all accesses are relaxed.

use nmt_model::figures::{Counts, Usage, not_negative};

use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::Relaxed;
use crate::tracker::cells::zeroable;

/// The most that one thread's shards, all together, have not published.
pub(crate) const MAX_LAG: u64 = 128 << 10;

/// A change to the gauges. Arithmetic wraps.
#[derive(Clone, Copy, Default)]
pub(crate) struct Movement {
    pub live: u64,
    /// Charged, but not on the heap.
    pub other: u64,
    pub committed: u64,
    /// Committed bytes that come from `nmt/heap`, and so leave the process's total as it is.
    pub lent: u64,
}

impl From<&Counts> for Movement {
    fn from(change: &Counts) -> Movement {
        Movement {
            live: change.live_bytes(),
            other: change.mapped_committed.wrapping_add(change.external),
            committed: change.own_committed.wrapping_add(change.mapped_committed),
            lent: change.lent,
        }
    }
}

#[repr(transparent)]
struct Peaks([AtomicU64; 3]);

const LIVE: usize = 0;
const COMMITTED: usize = 1;
const CHARGED: usize = 2;

impl Peaks {
    const fn new() -> Peaks {
        Peaks([const { AtomicU64::new(0) }; 3])
    }

    #[inline]
    fn raise(&self, which: usize, value: u64) -> u64 {
        let peak = self.0[which].load(Relaxed);
        if value > peak {
            self.0[which].fetch_max(value, Relaxed);
        }
        peak.max(value)
    }
}

pub(crate) struct Gauges {
    live: AtomicU64,
    other: AtomicU64,
    committed: AtomicU64,
    peaks: Peaks,
    /// The highest exact figures that a census has found. They keep a peak that was reported from
    /// falling again, if it was never published.
    shown: Peaks,
}

zeroable!(Peaks { 0 });
zeroable!(Gauges { live, other, committed, peaks, shown });

impl Gauges {
    pub(crate) const fn new() -> Gauges {
        Gauges {
            live: AtomicU64::new(0),
            other: AtomicU64::new(0),
            committed: AtomicU64::new(0),
            peaks: Peaks::new(),
            shown: Peaks::new(),
        }
    }

    /// Clears the gauges of a node that nobody else can reach.
    pub(crate) fn reset(&self) {
        let clear = |gauge: &AtomicU64| gauge.store(0, Relaxed);
        [&self.live, &self.other, &self.committed].into_iter().for_each(clear);
        self.peaks.0.iter().for_each(clear);
        self.shown.0.iter().for_each(clear);
    }

    #[cfg(feature = "sampling")]
    #[cfg_attr(any(nmt_portable, not(target_os = "linux")), allow(dead_code))]
    pub(crate) fn live(&self) -> u64 {
        not_negative(self.live.load(Relaxed))
    }

    #[inline]
    pub(crate) fn charged(&self) -> u64 {
        self.balance().max(0) as u64
    }

    /// The charged bytes. They are negative if frees were published before their allocations.
    #[inline]
    pub(in crate::tracker) fn balance(&self) -> i64 {
        self.live.load(Relaxed).wrapping_add(self.other.load(Relaxed)) as i64
    }

    #[inline]
    pub(in crate::tracker) fn shift(&self, live: u64, other: u64, committed: u64) {
        self.shift_beside(None, live, other, committed);
    }

    /// Like `shift`, and the peaks also count the live and other bytes of `apart`.
    #[inline]
    pub(in crate::tracker) fn shift_beside(
        &self,
        apart: Option<&Gauges>,
        live: u64,
        other: u64,
        committed: u64,
    ) {
        let add = |gauge: &AtomicU64, by: u64| gauge.fetch_add(by, Relaxed).wrapping_add(by);
        if committed != 0 {
            self.peaks.raise(COMMITTED, not_negative(add(&self.committed, committed)));
        }
        if live | other != 0 {
            let live = if live == 0 { self.live.load(Relaxed) } else { add(&self.live, live) };
            let other = if other == 0 { self.other.load(Relaxed) } else { add(&self.other, other) };
            self.raise_peaks(live, other, apart);
        }
    }

    /// Raises the peaks after `apart` has moved.
    pub(in crate::tracker) fn follow(&self, apart: &Gauges) {
        self.raise_peaks(self.live.load(Relaxed), self.other.load(Relaxed), Some(apart));
    }

    #[inline]
    fn raise_peaks(&self, mut live: u64, mut other: u64, apart: Option<&Gauges>) {
        if let Some(apart) = apart {
            live = live.wrapping_add(apart.live.load(Relaxed));
            other = other.wrapping_add(apart.other.load(Relaxed));
        }
        self.peaks.raise(LIVE, not_negative(live));
        self.peaks.raise(CHARGED, not_negative(live.wrapping_add(other)));
    }

    /// Takes out what `member` has put in.
    pub(crate) fn withdraw(&self, member: &Gauges) {
        let minus = |gauge: &AtomicU64| gauge.load(Relaxed).wrapping_neg();
        self.shift(minus(&member.live), minus(&member.other), minus(&member.committed));
    }

    /// Fills in the peaks of `usage`, given that the gauges lag by at most `lag`.
    pub(crate) fn show_peaks(&self, usage: &mut Usage, lag: u64) {
        let peak = |which: usize, now: u64| {
            let published = self.peaks.0[which].load(Relaxed);
            // A census takes time, so `now` may be more than was ever held at once. It is remembered
            // only up to the published peak plus the lag.
            let shown = self.shown.raise(which, now.min(published.saturating_add(lag)));
            published.max(shown).max(now)
        };
        usage.peak_live_bytes = peak(LIVE, usage.live_bytes);
        usage.peak_committed_bytes = peak(COMMITTED, usage.committed_bytes);
        usage.peak_charged_bytes = peak(CHARGED, usage.charged_bytes);
    }
}

crate::tracker::cells::layout! {
    .with(Key::GaugesPeaks, offset_of!(Gauges, peaks))
    .with(Key::GaugesShown, offset_of!(Gauges, shown))
}

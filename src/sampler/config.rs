//! What a sampler is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use nmt_model::recording::INTERVALS;
use nmt_system::recorder::{self, MIN_FILE_BYTES};

use super::CgroupBudget;
use crate::events::Filter;
use crate::{Error, ErrorKind};

/// The smallest history, in memory or in a file.
pub(crate) const MIN_BYTES: u64 = MIN_FILE_BYTES;

/// The settings of a [`Sampler`](super::Sampler).
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(super) interval: Duration,
    pub(super) history_bytes: u64,
    pub(super) events: Filter,
    pub(super) cgroup_budget: Option<CgroupBudget>,
    pub(super) cgroup_root: Option<PathBuf>,
    pub(super) recorder: Option<Recorder>,
}

impl Config {
    /// A sample every second, 2 MiB of history, all events, no budget and no recorder.
    pub fn new() -> Config {
        Config {
            interval: Duration::from_secs(1),
            history_bytes: 2 << 20,
            events: Filter::all(),
            cgroup_budget: None,
            cgroup_root: None,
            recorder: None,
        }
    }

    /// The time between samples, from a millisecond to a day.
    pub const fn interval(mut self, interval: Duration) -> Config {
        self.interval = interval;
        self
    }

    /// The size of the history in memory, 64 KiB at least. A full history is thinned out: it keeps
    /// the newest samples, and older ones at even steps from the first.
    pub const fn history_bytes(mut self, bytes: u64) -> Config {
        self.history_bytes = bytes;
        self
    }

    /// Which events go into the history. Of those between two samples, it takes the first 200, and
    /// apart from those the first 50 that are about budgets and failed allocations.
    pub fn events(mut self, filter: Filter) -> Config {
        self.events = filter;
        self
    }

    /// Holds the process to a share of its cgroup's limit while the sampler runs.
    pub const fn cgroup_budget(mut self, budget: CgroupBudget) -> Config {
        self.cgroup_budget = Some(budget);
        self
    }

    /// Reads the cgroup from a folder of sample files, as [`Cgroup::read_under`] does. With it a
    /// test can put a program near its limit.
    ///
    /// [`Cgroup::read_under`]: crate::resident::Cgroup::read_under
    pub fn cgroup_under(mut self, root: impl Into<PathBuf>) -> Config {
        self.cgroup_root = Some(root.into());
        self
    }

    /// Also writes the history to a file.
    pub fn record(mut self, recorder: Recorder) -> Config {
        self.recorder = Some(recorder);
        self
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let file = self.recorder.as_ref().map(|recorder| &recorder.file);
        let smallest = file.map_or(u64::MAX, |file| file.max_bytes).min(self.history_bytes);
        let flaw = if !INTERVALS.contains(&self.interval) {
            format!("the sampler's interval is {:?}, and must be from 1 ms to a day", self.interval)
        } else if smallest < MIN_BYTES {
            format!("a history or a recording needs at least 64 KiB, and is given {smallest} bytes")
        } else if file.is_some_and(|file| file.path.as_os_str().is_empty()) {
            "the recording's path is empty".into()
        } else if let Some(share) = self.cgroup_budget.and_then(CgroupBudget::bad_share) {
            format!("a share of the cgroup's limit is {share}, and must be above 0 and at most 1")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidInput, flaw))
    }
}

impl Default for Config {
    fn default() -> Config {
        Config::new()
    }
}

/// The settings of a flight recorder, which needs Linux. The `nmt` command reads what it writes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Recorder {
    pub(super) file: recorder::Options,
    pub(super) details_interval: Option<Duration>,
}

impl Recorder {
    /// Records to the file `path`, or to a new file in it if it is a folder or ends in `/`.
    ///
    /// An earlier recording at `path` is moved aside. Anything else there is an error, unless it is
    /// an empty file.
    pub fn new(path: impl Into<PathBuf>) -> Recorder {
        let file = recorder::Options { path: path.into(), max_bytes: 16 << 20, keep: 8 };
        Recorder { file, details_interval: None }
    }

    /// The size at which the file is thinned out: 16 MiB unless set, and 64 KiB at least.
    pub const fn max_bytes(mut self, bytes: u64) -> Recorder {
        self.file.max_bytes = bytes;
        self
    }

    /// How many recordings of earlier runs stay in the folder: 8 unless set.
    pub const fn keep(mut self, count: usize) -> Recorder {
        self.file.keep = count;
        self
    }

    /// How often to write the resident table and the heap profile. Unless set, that is every 30
    /// seconds, or less often where they take long. They are also written whenever RSS has grown by
    /// a quarter.
    pub const fn details_interval(mut self, interval: Duration) -> Recorder {
        self.details_interval = Some(interval);
        self
    }
}

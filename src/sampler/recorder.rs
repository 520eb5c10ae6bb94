//! The sampler's side of the flight recorder: what is written when, and what a failure costs.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Recorder, capture, warn};
use crate::recording::codec;
use crate::recording::file::{Writer, write_failure};
use crate::recording::frame::{self, Kind, Record};
use crate::recording::model::Start;
use crate::tracker::alarm::{self, Cause};
use crate::{Error, ErrorKind};

/// By default, details are written this often,
const DETAILS_INTERVAL: Duration = Duration::from_secs(30);
/// but they take no more than one part in this many of the time.
const DETAILS_DUTY: u32 = 500;
/// Growth of RSS by less than this brings no details forward.
const NOTABLE_GROWTH: u64 = 16 << 20;

static ON_ALARM: fn(Cause, &str) = |cause, text| write_failure(cause == Cause::FatalLimit, text);

pub(super) struct Tape {
    writer: Writer,
    started: Instant,
    details_interval: Option<Duration>,
    details_due: Duration,
    /// The highest RSS at which details were written.
    explained_rss: u64,
    has_warned: bool,
}

impl Tape {
    pub fn create(recorder: &Recorder, start: &Start, started: Instant) -> Result<Tape, Error> {
        let writer = Writer::create(&recorder.file, start, started).map_err(|cause| {
            let what = format!("cannot record to {:?}", recorder.file.path);
            match cause.kind() {
                std::io::ErrorKind::Unsupported => {
                    Error::new(ErrorKind::Unsupported, format!("{what}: {cause}"))
                }
                _ => Error::io(what, cause),
            }
        })?;
        alarm::LISTENER.set(Some(&ON_ALARM));
        let details_interval = recorder.details_interval;
        Ok(Tape {
            writer,
            started,
            details_interval,
            details_due: Duration::ZERO,
            explained_rss: 0,
            has_warned: false,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.writer.path()
    }

    pub fn largest_record(&self) -> u64 {
        self.writer.largest_record()
    }

    /// A record that cannot be written is lost, and the next one is tried as if nothing happened.
    pub fn write(&mut self, record: &Record) {
        if let Err(cause) = self.writer.append(record)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let path = self.path();
            warn(format_args!(
                "cannot write to the recording {path:?}: {cause}; it will have gaps"
            ));
        }
    }

    /// A process that grows fast may not live until details are due, so growth brings them forward.
    pub fn wants_details(&self, rss: u64) -> bool {
        let growth = rss.saturating_sub(self.explained_rss);
        self.started.elapsed() >= self.details_due
            || growth >= NOTABLE_GROWTH.max(self.explained_rss / 4)
    }

    /// Writes the resident table and the heap profile. Either is left out if it cannot be had.
    pub fn write_details(&mut self, rss: u64) {
        let time = self.started.elapsed();
        if let Ok(resident) = crate::resident() {
            let encode = |count| codec::resident(&capture::resident(time, &resident, count));
            self.write(&fit(200, self.largest_record(), encode));
        }
        // The profiler becomes the heap's observer when it is first started.
        #[cfg(feature = "profile")]
        if crate::tracker::observer::OBSERVER.get().is_some()
            && let Ok(pprof) = crate::profile::pprof()
        {
            self.write(&frame::record(Kind::PROFILE, time, &pprof));
        }
        let cost = self.started.elapsed() - time;
        let interval = self.details_interval.unwrap_or(DETAILS_INTERVAL.max(cost * DETAILS_DUTY));
        self.details_due = time.saturating_add(interval);
        self.explained_rss = self.explained_rss.max(rss);
    }

    pub fn end(mut self) {
        self.write(&frame::record(Kind::END, self.started.elapsed(), &[]));
    }
}

/// Encodes up to `count` items, and fewer until the record has at most `bytes`.
pub(super) fn fit(mut count: usize, bytes: u64, mut encode: impl FnMut(usize) -> Record) -> Record {
    loop {
        let record = encode(count);
        if record.head.record_len() <= bytes || count == 0 {
            return record;
        }
        count = count * 3 / 4;
    }
}

//! The resident table and the heap profile. They can take seconds, and are wanted most when memory
//! grows fast, so they have a thread of their own and never hold up samples or the budget.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::capture;
use crate::Error;
use crate::readers::background;
use crate::tools::recording::codec::{self, fit};
use crate::tools::recording::frame::Record;

/// By default, details are taken this often,
const INTERVAL: Duration = Duration::from_secs(30);
/// but for no more than one part in this many of the time.
const DUTY: u32 = 500;
/// Growth of RSS by less than this brings no details forward.
const NOTABLE_GROWTH: u64 = 16 << 20;
const MAX_TAGS: usize = 200;

/// Dropping it does not wait: the thread ends once it has nothing to do.
pub(super) struct Details {
    requests: Sender<()>,
    answers: Receiver<Answer>,
    is_busy: bool,
    interval: Option<Duration>,
    /// Counted from the sampler's start.
    due: Duration,
    /// The highest RSS at which details were asked for.
    explained_rss: u64,
}

enum Answer {
    Record(Record),
    Done { began: Duration, cost: Duration },
}

impl Details {
    /// The resident table is cut down to `largest_record` bytes.
    pub fn start(
        interval: Option<Duration>,
        started: Instant,
        largest_record: u64,
    ) -> Result<Details, Error> {
        let ((requests, asked), (answer, answers)) = (channel(), channel());
        let serve = move || {
            for () in asked {
                let began = started.elapsed();
                take(began, largest_record, |record| _ = answer.send(Answer::Record(record)));
                let _ = answer.send(Answer::Done { began, cost: started.elapsed() - began });
            }
        };
        background::spawn("nmt-details", || background::patiently(serve))
            .map_err(|cause| Error::io("cannot start the recorder's thread", cause))?;
        Ok(Details {
            requests,
            answers,
            is_busy: false,
            interval,
            due: Duration::ZERO,
            explained_rss: 0,
        })
    }

    /// A process that grows fast may not live until details are due, so growth brings them forward.
    pub fn are_wanted(&self, now: Duration, rss: u64) -> bool {
        let growth = rss.saturating_sub(self.explained_rss);
        !self.is_busy && (now >= self.due || growth >= NOTABLE_GROWTH.max(self.explained_rss / 4))
    }

    /// The answers to any earlier request must have been collected.
    pub fn ask(&mut self, rss: u64) {
        self.is_busy = self.requests.send(()).is_ok();
        self.explained_rss = self.explained_rss.max(rss);
    }

    /// The next record that has been asked for, if it is ready within `patience`.
    pub fn next(&mut self, patience: Duration) -> Option<Record> {
        if !self.is_busy {
            return None;
        }
        match self.answers.recv_timeout(patience).ok()? {
            Answer::Record(record) => Some(record),
            Answer::Done { began, cost } => {
                self.due = began.saturating_add(self.interval.unwrap_or(INTERVAL.max(cost * DUTY)));
                self.is_busy = false;
                None
            }
        }
    }
}

/// Either record is left out if it cannot be had.
fn take(time: Duration, largest_record: u64, mut give: impl FnMut(Record)) {
    if let Ok(resident) = crate::resident() {
        give(fit(MAX_TAGS, largest_record, |count| {
            codec::resident(&capture::resident(time, &resident, count))
        }));
    }
    // The profiler becomes the heap's observer when it is first started.
    #[cfg(feature = "profile")]
    if crate::tracker::observer::OBSERVER.get().is_some()
        && let Ok(pprof) = crate::readers::profile::pprof()
    {
        use crate::tools::recording::frame::{Kind, record};
        give(record(Kind::PROFILE, time, &pprof));
    }
}

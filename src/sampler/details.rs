//! The resident table and the heap profile. They can take seconds, and are wanted most when memory
//! grows fast, so they have a thread of their own and never hold up samples or the budget.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use nmt_model::recording::codec::{self, fit};
use nmt_model::recording::frame::Record;

use super::profiles;
use crate::Error;
use crate::background::{self, Name, TICK, patiently};

/// By default, details are taken this often,
const INTERVAL: Duration = Duration::from_secs(30);
/// but for no more than one part in this many of the time.
const DUTY: u32 = 500;
/// A young profile gains evidence of leaks quickly, so it is taken whenever it is half as old again,
/// but at most this often.
const YOUNG_INTERVAL: Duration = Duration::from_secs(5);
/// A change of RSS that sets no record brings details forward for no more than one part in this
/// many of the time, since a program may rise and fall for ever.
const DUTY_ON_CHANGE: u32 = 50;
/// A change of RSS by less than this brings no details forward.
const NOTABLE_CHANGE: u64 = 16 << 20;
const MAX_TAGS: usize = 200;

/// Dropping it does not wait: the thread ends once it has nothing to do.
pub(super) struct Details {
    /// Without a thread, or once that has left, the one who asks does the work.
    requests: Option<Sender<Request>>,
    started: Instant,
    largest_record: u64,
    answers: Receiver<Answer>,
    is_busy: bool,
    interval: Option<Duration>,
    /// When details are next taken in any case. Times count from the sampler's start.
    due: Duration,
    /// The earliest time at which a change that sets no record brings them forward.
    due_on_change: Duration,
    /// The RSS at which details were last asked for.
    last_rss: u64,
    /// The highest RSS at which details were asked for.
    highest_rss: u64,
    /// The peak of the heap samples when details were last asked for, if the profiler had started.
    sampled_peak: Option<u64>,
    /// When details first had a profile.
    first_profile: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Everything,
    /// The resident table, which is far cheaper than a profile. It leaves the schedule as it is.
    TableOnly,
}

enum Answer {
    Record(Record),
    Done { request: Request, began: Duration, cost: Duration },
}

impl Details {
    /// The resident table is cut down to `largest_record` bytes.
    pub fn new(interval: Option<Duration>, started: Instant, largest_record: u64) -> Details {
        Details {
            requests: None,
            started,
            largest_record,
            answers: channel().1,
            is_busy: false,
            interval,
            due: Duration::ZERO,
            due_on_change: Duration::ZERO,
            last_rss: 0,
            highest_rss: 0,
            sampled_peak: None,
            first_profile: None,
        }
    }

    pub fn start_thread(&mut self) -> Result<(), Error> {
        let ((requests, asked), (answer, answers)) = (channel(), channel());
        let (started, largest_record) = (self.started, self.largest_record);
        let step = move || {
            patiently(|| {
                match asked.recv_timeout(TICK) {
                    Ok(request) => serve(request, started, largest_record, &answer),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return ControlFlow::Break(()),
                }
                ControlFlow::Continue(())
            })
        };
        background::spawn(Name::Details, step)
            .map_err(|cause| Error::io("cannot start the recorder's thread", cause))?;
        (self.requests, self.answers) = (Some(requests), answers);
        Ok(())
    }

    fn send(&mut self, request: Request) {
        if self.requests.as_ref().is_none_or(|requests| requests.send(request).is_err()) {
            let (answer, answers) = channel();
            serve(request, self.started, self.largest_record, &answer);
            self.answers = answers;
        }
        self.is_busy = true;
    }

    /// A process that grows fast may not live until details are due, so growth brings them forward.
    /// So does any other large change, after which the last details no longer describe the process.
    /// So do the profiler's start, and a spike that only the profiler saw.
    pub fn are_wanted(&self, now: Duration, rss: u64) -> bool {
        let differs = |new: u64, known: u64| new.abs_diff(known) >= NOTABLE_CHANGE.max(known / 4);
        let is_news = |peak| self.sampled_peak.is_none_or(|known| differs(peak, known));
        !self.is_busy
            && (now >= self.due
                || (rss > self.highest_rss && differs(rss, self.highest_rss))
                || profiles::peak_bytes().is_some_and(is_news)
                || (now >= self.due_on_change && differs(rss, self.last_rss)))
    }

    /// The answers to any earlier request must have been collected.
    pub fn ask(&mut self, rss: u64) {
        self.send(Request::Everything);
        (self.last_rss, self.highest_rss) = (rss, self.highest_rss.max(rss));
        self.sampled_peak = profiles::peak_bytes();
    }

    /// Asks for the resident table alone, unless an earlier request is still being served.
    pub fn ask_for_table(&mut self) {
        if !self.is_busy {
            self.send(Request::TableOnly);
        }
    }

    /// The next record that has been asked for, if it is ready within `patience`.
    pub fn next(&mut self, patience: Duration) -> Option<Record> {
        if !self.is_busy {
            return None;
        }
        let answer = self.answers.recv_timeout(patience);
        self.is_busy = !matches!(answer, Err(RecvTimeoutError::Disconnected));
        match answer.ok()? {
            Answer::Record(record) => Some(record),
            Answer::Done { request, began, cost } => {
                if request == Request::Everything {
                    self.first_profile = self.first_profile.or(self.sampled_peak.map(|_| began));
                    let interval = match self.first_profile.map(|first| (began - first) / 2) {
                        Some(half) if half < INTERVAL => {
                            half.max(YOUNG_INTERVAL).max(cost * DUTY_ON_CHANGE)
                        }
                        _ => INTERVAL.max(cost * DUTY),
                    };
                    let interval = self.interval.unwrap_or(interval);
                    self.due = began.saturating_add(interval);
                    self.due_on_change = began + cost * DUTY_ON_CHANGE;
                }
                self.is_busy = false;
                None
            }
        }
    }
}

/// Either record is left out if it cannot be had.
fn serve(request: Request, started: Instant, largest_record: u64, answer: &Sender<Answer>) {
    let (time, mut give) = (started.elapsed(), |record| _ = answer.send(Answer::Record(record)));
    if let Ok(resident) = crate::resident() {
        give(fit(MAX_TAGS, largest_record, |count| {
            codec::resident(&resident.table.abridged(time, count))
        }));
    }
    if request == Request::Everything {
        profiles::whole(time, largest_record, &mut give);
    }
    _ = answer.send(Answer::Done { request, began: time, cost: started.elapsed() - time });
}

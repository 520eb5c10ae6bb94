//! Takes nmt's threads out of the way of a call, and then gives their jobs new ones, which inherit
//! all that the calling thread has.

#![allow(dead_code, reason = "only some builds stand in for the calls that need a recall")]

use std::time::{Duration, Instant};

use rustix::process::Pid;
use rustix::thread::{CapabilitySet, capabilities, gettid};

use super::super::Job;
use crate::front::scope::as_reader;
use crate::os::{self, ForkHandler, Lock};

/// A job may be stuck in a handler of the program's, or on a disk.
const PATIENCE: Duration = Duration::from_secs(2);

/// Nothing is allocated or dropped under it, so it is a leaf.
static CREW: Lock<Crew> = Lock::new(Crew::NONE);

struct Crew {
    /// The process that has these threads. The child of a `vfork` sees its parent's.
    process: u32,
    /// The threads that were launched, and have neither ended their job nor put it down.
    count: usize,
    /// The ids of those that have begun, as far as there is room.
    ids: [Option<Pid>; 128],
    recallers: usize,
    resting: Option<Box<Resting>>,
}

struct Resting {
    job: Option<Box<Job>>,
    next: Option<Box<Resting>>,
}

impl Crew {
    const NONE: Crew = Crew { process: 0, count: 0, ids: [None; 128], recallers: 0, resting: None };

    fn rename(&mut self, from: Option<Pid>, to: Option<Pid>) {
        self.ids.iter_mut().find(|id| **id == from).into_iter().for_each(|id| *id = to);
    }
}

pub(crate) const AT_FORK: ForkHandler = {
    #[allow(unsafe_code)]
    unsafe fn resume(in_child: bool) {
        // SAFETY: `prepare` took it on this thread.
        unsafe { CREW.release_after_fork() };
        if in_child {
            // The jobs are the parent's, and their destructors must not run here.
            std::mem::forget(std::mem::replace(&mut *CREW.lock(), Crew::NONE));
        }
    }
    ForkHandler { prepare: || CREW.hold_for_fork(), resume }
};

/// A thread's place in the crew, from before it starts.
pub(super) struct Member(Option<Pid>);

impl Member {
    pub(super) fn join() -> Member {
        let mut crew = CREW.lock();
        (crew.process, crew.count) = (std::process::id(), crew.count + 1);
        Member(None)
    }

    pub(super) fn begin(&mut self) {
        self.0 = Some(gettid());
        CREW.lock().rename(None, self.0);
    }

    /// Puts the job down if the threads are recalled, and otherwise gives it back.
    pub(super) fn offer(&self, job: Box<Job>) -> Option<Box<Job>> {
        if CREW.lock().recallers == 0 {
            return Some(job);
        }
        let mut place = as_reader(|| Box::new(Resting { job: Some(job), next: None }));
        let mut crew = CREW.lock();
        if crew.recallers == 0 {
            drop(crew);
            return place.job;
        }
        place.next = crew.resting.take();
        crew.resting = Some(place);
        None
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut crew = CREW.lock();
        // A handler that forks goes on in a child, whose crew does not count it.
        crew.count = crew.count.saturating_sub(1);
        crew.rename(self.0, None);
    }
}

/// The ids of nmt's threads, and whether that is all of them. `None` if this thread cannot recall any.
fn crew() -> Option<([Option<Pid>; 128], bool)> {
    if os::is_interrupted() {
        return None;
    }
    let crew = CREW.lock();
    let can_recall =
        crew.count > 0 && crew.process == std::process::id() && !crew.ids.contains(&Some(gettid()));
    can_recall.then(|| (crew.ids, crew.ids.iter().flatten().count() == crew.count))
}

/// Whether [`without_threads`] would make a difference.
pub(crate) fn has_threads() -> bool {
    crew().is_some()
}

/// Whether a change of ids could succeed on this thread and fail on one of nmt's, or the reverse.
pub(crate) fn could_disagree() -> bool {
    let Some((ids, are_all)) = crew() else { return false };
    let relevant = CapabilitySet::SETUID | CapabilitySet::SETGID;
    let power = |id| capabilities(id).ok().map(|sets| sets.effective & relevant);
    let own = power(None);
    !are_all || ids.into_iter().flatten().any(|id| power(Some(id)) != own)
}

/// Runs `f` while none of nmt's threads exists, unless one is stuck.
pub(crate) fn without_threads<R>(f: impl FnOnce() -> R) -> R {
    CREW.lock().recallers += 1;
    let started = Instant::now();
    while CREW.lock().count > 0 && started.elapsed() < PATIENCE {
        os::sleep(Duration::from_millis(1));
    }
    let early = CREW.lock().resting.take();
    for place in std::iter::successors(early.as_deref(), |place| place.next.as_deref()) {
        place.job.iter().for_each(|job| job.shared.join());
    }
    let result = f();
    let late = {
        let mut crew = CREW.lock();
        crew.recallers -= 1;
        crew.resting.take()
    };
    for mut next in [early, late] {
        while let Some(place) = next {
            next = place.next;
            if let Some(Err(cause)) = place.job.map(super::launch) {
                os::write_stderr(&format!("nmt: cannot start a thread again: {cause}\n"));
            }
        }
    }
    result
}

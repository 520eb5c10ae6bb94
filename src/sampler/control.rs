//! What a sampler's handle and its thread share.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use nmt_model::recording::frame::Record;
use nmt_model::recording::history::History;

use crate::background::ALL_REFUSALS;

pub(super) struct Control {
    /// What the times in the history count from.
    pub started: Instant,
    state: Mutex<State>,
    changed: Condvar,
    history: Mutex<History>,
}

#[derive(Default)]
struct State {
    /// How many samples were asked for, and how many of those requests are met.
    asked: u64,
    served: u64,
    stop: bool,
    stopped: bool,
}

/// Why the thread woke.
pub(super) enum Wake {
    Timeout,
    /// Pass the number to [`Control::served`].
    Asked(u64),
    Stop,
}

/// Nothing that is guarded here is left half-changed by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Control {
    pub fn new(history_bytes: u64) -> Control {
        Control {
            started: Instant::now(),
            state: Mutex::default(),
            changed: Condvar::new(),
            history: Mutex::new(History::new(history_bytes)),
        }
    }

    pub fn remember(&self, record: Record) {
        lock(&self.history).push(record);
    }

    /// A copy, so that a slow reader does not hold the thread up. It is `None` if the thread waits for
    /// memory in the middle of adding a record, which may last until the caller frees some.
    pub fn history(&self) -> Option<History> {
        let refusals = ALL_REFUSALS.count();
        loop {
            match self.history.try_lock() {
                Ok(history) => return Some(history.clone()),
                Err(TryLockError::Poisoned(poisoned)) => {
                    return Some(poisoned.into_inner().clone());
                }
                Err(TryLockError::WouldBlock) if ALL_REFUSALS.count() != refusals => return None,
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    }

    pub fn ask_for_sample(&self, patience: Duration) {
        let ticket = self.change(|state| {
            state.asked += 1;
            state.asked
        });
        let done = |state: &State| state.served >= ticket || state.stopped;
        drop(ALL_REFUSALS.wait_until(&self.changed, lock(&self.state), patience, done));
    }

    /// Says whether the thread has stopped in time.
    pub fn ask_to_stop(&self, patience: Duration) -> bool {
        self.change(|state| state.stop = true);
        self.wait(patience, |state| state.stopped).stopped
    }

    pub fn sleep(&self, time: Duration) -> Wake {
        match *self.wait(time, |state| state.stop || state.asked > state.served) {
            State { stop: true, .. } => Wake::Stop,
            State { asked, served, .. } if asked > served => Wake::Asked(asked),
            _ => Wake::Timeout,
        }
    }

    pub fn served(&self, ticket: u64) {
        self.change(|state| state.served = ticket);
    }

    pub fn stopped(&self) {
        self.change(|state| state.stopped = true);
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let result = change(&mut lock(&self.state));
        self.changed.notify_all();
        result
    }

    fn wait(&self, most: Duration, until: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), most, |state| !until(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

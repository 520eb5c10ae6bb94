//! Being told what happens to address ranges, generated code, caches and budgets.
//!
//! Events are per range, never per block. Each subscription has its own thread and a queue of 8,192
//! events, and nobody ever waits for its handler.
//!
//! ```
//! use nmt::events::{self, EventKind, Filter};
//!
//! let subscription = events::subscribe(Filter::all().with_existing(), |event| {
//!     if let EventKind::Committed { len, tag, .. } = &event.kind {
//!         println!("{tag} committed {len} bytes");
//!     }
//! })?;
//! subscription.flush();
//! # Ok::<(), nmt::Error>(())
//! ```

mod delivery;
mod replay;

pub use crate::tracker::events::{Event, EventKind, Filter, ResetReason, Topic};

use crate::front::scope::as_reader;
use crate::readers::background::{self, Refusals};
use crate::tracker::events::queue::{MAX_SUBSCRIPTIONS, Queue, Seat};
use crate::{Error, ErrorKind, heap};
use delivery::Progress;
use replay::Snapshot;
use std::sync::Arc;

const QUEUE_CAPACITY: usize = 8192;

/// Calls `handler` with each event that passes `filter`, in order, on a thread of its own.
///
/// The handler may allocate, take locks, report, subscribe and unsubscribe. If it panics, the
/// subscription ends. If it falls behind, it gets [`EventKind::Lost`] and a replay. On Linux its
/// thread blocks every signal but those that a fault raises.
///
/// # Errors
/// If 64 subscriptions exist, or no thread can be started.
pub fn subscribe(
    filter: Filter,
    handler: impl FnMut(&Event) + Send + 'static,
) -> Result<Subscription, Error> {
    let mut queue = Some(as_reader(|| Queue::new(filter.clone(), QUEUE_CAPACITY)));
    let (existing, seat) =
        Snapshot::take(filter.replays().then_some(&filter), |space| Seat::join(space, &mut queue));
    let seat = seat.ok_or_else(|| {
        Error::formatted(
            ErrorKind::LimitReached,
            format_args!("cannot subscribe: {MAX_SUBSCRIPTIONS} subscriptions exist already"),
        )
    })?;
    // The handler stays in a slot that this function shares. If the thread cannot start, the handler's
    // destructor, which is user code, then runs here and not under `nmt/readers`.
    let (progress, handler) = as_reader(|| {
        (Arc::new(Progress::new(seat)), Arc::new(std::sync::Mutex::new(Some(handler))))
    });
    let thread = background::spawn("nmt-events", {
        let (progress, handler) = (Arc::clone(&progress), Arc::clone(&handler));
        move || {
            let handler = handler.lock().ok().and_then(|mut handler| handler.take());
            if let Some(handler) = handler {
                delivery::run(&progress, &filter, existing, handler);
            }
        }
    });
    match thread {
        Ok(thread) => {
            let (refusals, generation) = (Arc::clone(thread.refusals()), heap::generation());
            Ok(Subscription {
                waiter: Waiter { progress, refusals, generation },
                thread: Some(thread),
            })
        }
        Err(error) => {
            progress.finish();
            Err(Error::io("cannot start the subscription's thread", error))
        }
    }
}

/// Ends when it is dropped, once the events that came before were handled.
///
/// Dropped in a handler, or while the system refuses its thread memory, it does not wait, and the
/// queued events are dropped too. In the child of a `fork` it is inert.
#[derive(Debug)]
#[must_use = "the subscription ends when it is dropped"]
pub struct Subscription {
    waiter: Waiter,
    thread: Option<background::Thread>,
}

/// Waits for a subscription's handler, without keeping the subscription from ending.
#[derive(Clone, Debug)]
pub(crate) struct Waiter {
    progress: Arc<Progress>,
    refusals: Arc<Refusals>,
    generation: u64,
}

impl Waiter {
    /// As [`Subscription::flush`]. Returns false if it gave up for lack of memory.
    pub(crate) fn wait(&self) -> bool {
        let may_wait = self.generation == heap::generation() && !delivery::in_handler();
        !may_wait || self.progress.wait(&self.refusals)
    }
}

impl Subscription {
    /// Returns once the events that came before were handled. It does not wait in a handler, or while
    /// the system refuses the subscription's thread memory.
    pub fn flush(&self) {
        self.waiter.wait();
    }

    /// Returns false if it gave up for lack of memory.
    pub(crate) fn try_flush(&self) -> bool {
        self.waiter.wait()
    }

    #[cfg(feature = "gdb")]
    pub(crate) fn waiter(&self) -> Waiter {
        self.waiter.clone()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.waiter.generation != heap::generation() {
            return std::mem::forget(thread);
        }
        if self.waiter.progress.close(thread.refusals()) {
            thread.join();
        }
    }
}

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

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use crate::background::{self, Name, Refusals};
use crate::front::scope::as_reader;
use crate::tracker::events::queue::{MAX_SUBSCRIPTIONS, Queue, Seat};
use crate::{Error, ErrorKind, heap};
use delivery::{Courier, Progress};
use replay::Snapshot;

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
    Unattended::new(filter, handler)?.attend(Name::Events)
}

/// A subscription that has no thread yet. Its events wait in the queue.
pub(crate) struct Unattended<H>(Courier<H>);

impl<H: FnMut(&Event) + Send + 'static> Unattended<H> {
    pub(crate) fn new(filter: Filter, handler: H) -> Result<Unattended<H>, Error> {
        let mut queue = Some(as_reader(|| Queue::new(filter.clone(), QUEUE_CAPACITY)));
        let (existing, seat) = Snapshot::take(filter.replays().then_some(&filter), |space| {
            Seat::join(space, &mut queue)
        });
        let seat = seat.ok_or_else(|| {
            Error::formatted(
                ErrorKind::LimitReached,
                format_args!("cannot subscribe: {MAX_SUBSCRIPTIONS} subscriptions exist already"),
            )
        })?;
        Ok(Unattended(as_reader(|| Courier::new(seat, filter, existing, handler))))
    }

    /// Handles the events so far on this thread.
    pub(crate) fn drain(&mut self) {
        // Other threads may keep the queue from ever being empty.
        _ = (0..QUEUE_CAPACITY + 2)
            .all(|_| self.0.deliver(Duration::ZERO) == ControlFlow::Continue(true));
    }

    pub(crate) fn attend(self, name: Name) -> Result<Subscription, Error> {
        let (progress, mut courier) = (Arc::clone(self.0.progress()), self.0);
        let thread = background::spawn(name, move || courier.step())
            .map_err(|error| Error::io("cannot start the subscription's thread", error))?;
        let (refusals, generation) = (Arc::clone(thread.refusals()), heap::generation());
        Ok(Subscription { waiter: Waiter { progress, refusals, generation }, thread: Some(thread) })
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

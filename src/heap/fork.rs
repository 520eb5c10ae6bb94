//! The heap's part in a `fork`: every lock is held across it, so that the child finds all data whole.
//!
//! Heaps have no lock. One whose thread was changing it stays busy in the child, and is left alone.

#![allow(unsafe_code)]

use super::heaps::{MyHeap, roster};
use super::threads::thread;
use super::{depots, pages, upkeep};
use crate::os::{ForkHandler, ForkLock};
use crate::tracker::budget::{self, BUDGETS};
use crate::tracker::events::queue;
use crate::tracker::space::SPACE;
use crate::tracker::tags::{self, registry::REGISTRY};

/// It stands apart from [`AT_FORK`] because the profiler's lock comes between the two.
pub(crate) const UPKEEP_AT_FORK: ForkHandler = ForkHandler {
    prepare: || upkeep::lock().hold(),
    // SAFETY: `prepare` took it on this thread.
    resume: |_| unsafe { upkeep::lock().release() },
};

/// Holds the locks from the registry's on.
pub(crate) const AT_FORK: ForkHandler = ForkHandler { prepare, resume };

/// Lists the locks that come after the roster's and before the space lock, in their order.
fn heap_locks(visit: &mut dyn FnMut(&dyn ForkLock)) {
    visit(pages::Advising::lock());
    depots::locks(visit);
    pages::locks(visit);
}

fn prepare() {
    REGISTRY.hold_for_fork();
    roster::lock().hold();
    heap_locks(&mut |lock| lock.hold());
    SPACE.hold_for_fork();
    tags::locks().for_each(|lock| lock.hold());
    BUDGETS.hold_for_fork();
    queue::before_fork();
}

/// # Safety
/// It follows [`prepare`] on the same thread.
unsafe fn resume(in_child: bool) {
    // SAFETY: `prepare` took each of these on this thread.
    unsafe {
        queue::after_fork(in_child);
        BUDGETS.release_after_fork();
        tags::locks().for_each(|lock| lock.release());
        SPACE.release_after_fork();
        heap_locks(&mut |lock| lock.release());
        roster::lock().release();
        REGISTRY.release_after_fork();
    }
    if in_child {
        MyHeap::begin_generation(thread().home());
        // The sampler that kept it up to date is gone.
        budget::forget_outside_usage();
    }
}

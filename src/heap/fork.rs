//! The heap's part in a `fork`: every lock is held across it, so that the child finds all data whole.

#![allow(unsafe_code)]

use super::heaps::{self, roster};
use super::{pages, upkeep};
use crate::os::{ForkHandler, ForkLock, Solo};
use crate::tracker::budget::{self, BUDGETS};
use crate::tracker::events::queue;
use crate::tracker::space::SPACE;
use crate::tracker::tags::{self, registry::REGISTRY};

/// Written in a child, while it has one thread.
static GENERATION: Solo<u64> = Solo::<u64>::new(0);

/// A number that differs in the child of each fork, where the parent's threads do not exist.
pub(crate) fn generation() -> u64 {
    GENERATION.get()
}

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
    heaps::locks(visit);
    pages::locks(visit);
}

fn prepare() {
    REGISTRY.hold_for_fork();
    roster::lock().hold();
    heap_locks(&mut |lock| lock.hold());
    SPACE.hold_for_fork();
    tags::before_fork();
    BUDGETS.hold_for_fork();
    queue::before_fork();
}

/// # Safety
/// It follows [`prepare`] on the same thread.
unsafe fn resume(in_child: bool) {
    // SAFETY: `prepare` took each of these on this thread. No heap was added since, because the
    // roster's lock is let go after theirs.
    unsafe {
        queue::after_fork(in_child);
        BUDGETS.release_after_fork();
        tags::after_fork();
        SPACE.release_after_fork();
        heap_locks(&mut |lock| lock.release());
        roster::lock().release();
        REGISTRY.release_after_fork();
    }
    if in_child {
        GENERATION.add(1);
        // The sampler that kept it up to date is gone.
        budget::forget_outside_usage();
    }
}

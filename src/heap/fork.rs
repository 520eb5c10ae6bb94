//! `fork`: every lock is held across it, in the usual order, so that the child finds all data whole.

#![allow(unsafe_code)]

use super::heaps::{self, roster};
use super::{pages, upkeep};
use crate::os::{self, ForkHooks, ForkLock, Link, Solo};
use crate::tracker::budget::{self, BUDGETS};
use crate::tracker::events::queue;
use crate::tracker::observer::{OBSERVER, Observer};
use crate::tracker::space::SPACE;
use crate::tracker::tags::{self, registry::REGISTRY};

/// Written in a child, while it has one thread.
static GENERATION: Solo<u64> = Solo::<u64>::new(0);
/// The observer that was told of this fork. Written while every lock is held.
static TOLD: Link<Observer> = Link::none();

/// A number that differs in the child of each fork, where the parent's threads do not exist.
pub(crate) fn generation() -> u64 {
    GENERATION.get()
}

/// It runs early, so that other fork handlers run outside these and may allocate.
#[used]
#[cfg_attr(all(target_os = "linux", not(loom)), unsafe(link_section = ".init_array.00101"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn constructor() {
        os::start_up();
        watch_forks();
    }
    constructor
};

/// Registers the handlers, the first time. That is while the loader runs constructors, one at a time.
pub(crate) fn watch_forks() {
    static WATCHING: Solo<u8> = Solo::<u8>::new(0);
    if WATCHING.get() == 0 {
        WATCHING.set(1);
        os::on_fork(ForkHooks { prepare, parent: resume::<false>, child: resume::<true> });
    }
}

/// Lists the locks that come after the roster's and before the space lock, in their order.
fn heap_locks(visit: &mut dyn FnMut(&dyn ForkLock)) {
    heaps::locks(visit);
    pages::locks(visit);
}

extern "C" fn prepare() {
    upkeep::lock().hold();
    // The observer is installed under the registry's lock, so whether there is one is decided here.
    // Its own lock comes first in the order, which is why the registry's is let go in between.
    REGISTRY.hold_for_fork();
    let observer = OBSERVER.get();
    if let Some(observer) = observer {
        // SAFETY: it was taken just now.
        unsafe { REGISTRY.release_after_fork() };
        (observer.before_fork)();
        REGISTRY.hold_for_fork();
    }
    roster::lock().hold();
    heap_locks(&mut |lock| lock.hold());
    SPACE.hold_for_fork();
    tags::before_fork();
    BUDGETS.hold_for_fork();
    queue::before_fork();
    os::before_fork();
    TOLD.set(observer);
}

extern "C" fn resume<const IN_CHILD: bool>() {
    let observer = TOLD.get();
    // SAFETY: the C library calls this after `prepare`, on the same thread, which took each of these.
    // No heap was added since, because the roster's lock is let go after theirs.
    unsafe {
        os::after_fork();
        queue::after_fork(IN_CHILD);
        BUDGETS.release_after_fork();
        tags::after_fork();
        SPACE.release_after_fork();
        heap_locks(&mut |lock| lock.release());
        roster::lock().release();
        REGISTRY.release_after_fork();
        upkeep::lock().release();
    }
    if IN_CHILD {
        GENERATION.add(1);
        // The sampler that kept it up to date is gone.
        budget::forget_outside_usage();
    }
    observer.inspect(|it| (it.after_fork)(IN_CHILD));
}

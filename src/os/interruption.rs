//! Knowing that a signal handler has interrupted its own thread under one of nmt's locks.
//!
//! Nothing in nmt calls the allocator, `fork` or `exit` while it holds a lock. So a thread that comes
//! in by one of those doors with a lock in hand is in a handler, and must not wait for that lock.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::time::Duration;

/// How long an interrupted thread waits for another's lock, whose holder may be waiting for its own.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Holder {
    /// The locks that the thread holds, or is about to take.
    locks: Cell<u32>,
    /// It is set while the thread works although it is interrupted.
    pub patience: Cell<Option<Duration>>,
}

thread_local! {
    static HOLDER: Holder = const { Holder { locks: Cell::new(0), patience: Cell::new(None) } };
}

impl Holder {
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(super) fn with<R>(f: impl FnOnce(&Holder) -> R) -> R {
        // SAFETY: a constant thread-local without a destructor lasts as long as its thread.
        f(unsafe { &*Holder::own() })
    }

    /// A lock may be inlined into a coroutine, whose next call may be on another thread. So the compiler
    /// must not see that this gives the same address each time.
    #[inline(never)]
    fn own() -> *const Holder {
        compiler_fence(SeqCst);
        HOLDER.with(std::ptr::from_ref)
    }

    /// A number that is not zero, and that no other thread has.
    #[inline(always)]
    pub(super) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline(always)]
    pub(super) fn count(&self, change: i32) {
        // The fences pair with a handler on this thread, which must see the count around the lock.
        compiler_fence(SeqCst);
        self.locks.set(self.locks.get().wrapping_add_signed(change));
        compiler_fence(SeqCst);
    }
}

/// Whether the caller, which has taken no lock itself, runs in a handler that has interrupted a holder.
#[inline(always)]
pub(crate) fn is_interrupted() -> bool {
    !cfg!(loom) && HOLDER.with(|holder| holder.locks.get() != 0)
}

/// While it exists, the thread counts as holding a lock.
pub(crate) struct Critical(std::marker::PhantomData<*const ()>);

impl Critical {
    #[inline(always)]
    pub(crate) fn begin() -> Critical {
        Holder::with(|holder| holder.count(1));
        Critical(std::marker::PhantomData)
    }
}

impl Drop for Critical {
    #[inline(always)]
    fn drop(&mut self) {
        Holder::with(|holder| holder.count(-1));
    }
}

/// Runs `f`, which may allocate, under the one lock that the caller has just taken.
pub(crate) fn allowing_allocation<R>(f: impl FnOnce() -> R) -> R {
    struct Recount;
    impl Drop for Recount {
        fn drop(&mut self) {
            Holder::with(|holder| holder.count(1));
        }
    }
    Holder::with(|holder| holder.count(-1));
    let _recount = Recount;
    f()
}

/// While this is on, the thread waits for no lock for long, and then goes in beside its holder.
/// That is for an interrupted thread which only reads, or only forks.
pub(crate) fn set_impatient(is_on: bool) {
    Holder::with(|holder| holder.patience.set(is_on.then_some(PATIENCE)));
}

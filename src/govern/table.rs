//! Locks under which nmt allocates, and which a forked child still finds open.

use crate::os::{self, ForkHandler, Lock, holding};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held around every use of a [`Table`], and across `fork`. It comes before the allocator's locks.
static GATE: Lock<()> = Lock::new(());

pub(crate) const AT_FORK: ForkHandler = holding!(GATE);

/// Registrations of one kind. No user code runs under its lock, and no thread holds two.
pub(super) struct Table<T>(Mutex<T>);

impl<T> Table<T> {
    pub(super) const fn new(value: T) -> Table<T> {
        Table(Mutex::new(value))
    }

    /// Runs `f` on the contents. What it allocates counts under `nmt/readers`.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        let _entered = crate::front::scope::enter_readers();
        let _gate = GATE.lock();
        os::allowing_allocation(|| f(&mut lock(&self.0)))
    }
}

/// Locks a mutex whose contents no panic leaves half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

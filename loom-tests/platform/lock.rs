//! A lock that is one step for loom, and whose value is as new in each execution.
//!
//! The shipped lock has a model of its own; see [`internals`](super::internals).

use super::execution::{self, ByAddress};
use super::footprint;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::rc::Rc;

pub(super) type Originals = ByAddress<Original>;

/// A lock's value from before its first use. It is put back when this is dropped.
pub(super) struct Original {
    place: *mut MaybeUninit<u8>,
    bytes: Box<[MaybeUninit<u8>]>,
}

impl Drop for Original {
    fn drop(&mut self) {
        // SAFETY: locks are in statics or in metadata, which both stay mapped. The execution is
        // over, so no guard is used again.
        unsafe { self.place.copy_from_nonoverlapping(self.bytes.as_ptr(), self.bytes.len()) };
    }
}

pub(crate) struct Lock<T> {
    value: UnsafeCell<T>,
    /// Gives a lock around `()` an address of its own.
    identity: u8,
}

// SAFETY: models run one at a time. In a race there is one guard at a time, and outside one there is
// one thread.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T> {
    value: &'a mut T,
    /// The guard comes first, since it borrows the mutex.
    held: Option<(loom::sync::MutexGuard<'static, ()>, Rc<loom::sync::Mutex<()>>)>,
}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Lock { value: UnsafeCell::new(value), identity: 0 }
    }

    fn address(&self) -> usize {
        ptr::from_ref(&self.identity).addr()
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        footprint::note(|it| &mut it.locked, self.address());
        self.guard(true)
    }

    /// For weakenings: a guard that keeps nobody out.
    pub(crate) fn skip(&self) -> Guard<'_, T> {
        self.guard(false)
    }

    fn guard(&self, excludes: bool) -> Guard<'_, T> {
        let address = self.address();
        let place = self.value.get().cast::<MaybeUninit<u8>>();
        let mutex = execution::with(|it| {
            it.locks.entry(address).or_insert_with(|| {
                // SAFETY: nobody has had a guard in this execution.
                let bytes = unsafe { std::slice::from_raw_parts(place, size_of::<T>()) }.into();
                Original { place, bytes }
            });
            it.race().filter(|_| excludes).map(|race| race.locks.at(address))
        });
        let held = mutex.map(|mutex| {
            // SAFETY: the `Rc` is kept with the guard, and outlives it.
            let guard = unsafe { &*Rc::as_ptr(&mutex) }.lock();
            (guard.expect("a panic ends the model"), mutex)
        });
        // SAFETY: as for `Sync`.
        Guard { value: unsafe { &mut *self.value.get() }, held }
    }

    /// It waits, since a caller that is turned away only puts its work off.
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        let is_refused = footprint::note(|it| &mut it.tried, self.address());
        (!is_refused).then(|| self.lock())
    }

    pub(crate) fn hold_for_fork(&self) {
        unreachable!("no model forks");
    }

    pub(crate) unsafe fn release_after_fork(&self) {
        unreachable!("no model forks");
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

//! A lock that never allocates, and parks its waiters.

#![allow(unsafe_code)]

use super::atomic::AtomicU32;
use super::atomic::Ordering::{Acquire, Relaxed, Release};
use crossbeam_utils::Backoff;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

const OPEN: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

/// Mutual exclusion for a `T`. ARCHITECTURE.md gives the order in which locks are taken.
pub(crate) struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T>(&'a Lock<T>, PhantomData<&'a mut T>);

impl<T> Lock<T> {
    /// Where the value lies in the lock.
    pub(crate) const VALUE_OFFSET: usize = memoffset::offset_of!(Self, value);

    pub(crate) const fn new(value: T) -> Self {
        Lock { state: AtomicU32::new(OPEN), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if !try_take(&self.state) {
            take_contended(&self.state);
        }
        Guard(self, PhantomData)
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        try_take(&self.state).then(|| Guard(self, PhantomData))
    }

    /// Takes the lock and keeps it, until [`Lock::release_after_fork`].
    pub(crate) fn hold_for_fork(&self) {
        std::mem::forget(self.lock());
    }

    /// # Safety
    /// The calling thread holds the lock through [`Lock::hold_for_fork`].
    pub(crate) unsafe fn release_after_fork(&self) {
        drop(Guard(self, PhantomData));
    }
}

#[inline]
fn try_take(state: &AtomicU32) -> bool {
    // `Acquire` pairs with the `Release` in the guard's drop.
    state.compare_exchange(OPEN, HELD, Acquire, Relaxed).is_ok()
}

#[cold]
fn take_contended(state: &AtomicU32) {
    let backoff = Backoff::new();
    for _ in 0..10 {
        backoff.spin();
        if state.load(Relaxed) == OPEN && try_take(state) {
            return;
        }
    }
    // `Acquire` pairs with the `Release` in the guard's drop.
    while state.swap(AWAITED, Acquire) != OPEN {
        super::wait(state, AWAITED);
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // `Release` pairs with the `Acquire` of the next holder.
        if self.0.state.swap(OPEN, Release) == AWAITED {
            super::wake_one(&self.0.state);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

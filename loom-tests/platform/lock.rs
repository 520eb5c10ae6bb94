//! A lock that is one step for loom, and whose value is as new in each execution.
//!
//! The shipped lock has a model of its own; see [`internals`](super::internals).

use super::atomic::{AtomicU8, Ordering};
use super::execution::{self, ByAddress};
use super::{footprint, internals};
use std::cell::{Cell, UnsafeCell};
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

/// What a try needs to know of a lock in a race. Loom does not see it.
///
/// Loom's own `try_lock` blocks if another thread takes the mutex just before, and so reports
/// deadlocks that cannot happen.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Open,
    /// A try has succeeded, and is about to take the mutex.
    Promised,
    Held,
}

/// Opens the lock's state when it is dropped.
struct Holding(Rc<Cell<State>>, Option<&'static AtomicU8>);

impl Drop for Holding {
    fn drop(&mut self) {
        step(self.1);
        self.0.set(State::Open);
    }
}

/// Lets loom try a lock's uses in each order, its tries and its openings too. It orders no memory.
fn step(word: Option<&AtomicU8>) {
    word.inspect(|word| _ = word.fetch_add(0, Ordering::Relaxed));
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
    held: Option<(loom::sync::MutexGuard<'static, ()>, Rc<loom::sync::Mutex<()>>, Holding)>,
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
        step(self.word());
        self.guard(true, false)
    }

    /// For weakenings: a guard that keeps nobody out.
    pub(crate) fn skip(&self) -> Guard<'_, T> {
        self.guard(false, false)
    }

    /// In a race, a lock that is tried out of order has a word for `step`.
    fn word(&self) -> Option<&'static AtomicU8> {
        static WORDS: [AtomicU8; 32] = [const { AtomicU8::new(0) }; 32];
        execution::with(|it| it.race().map(drop))?;
        Some(&WORDS[internals::number_if_tried_out_of_order(ptr::from_ref(self).addr())?])
    }

    fn state(&self) -> Option<Rc<Cell<State>>> {
        execution::with(|it| Some(Rc::clone(it.race()?.states.entry(self.address()).or_default())))
    }

    fn guard(&self, excludes: bool, is_promised: bool) -> Guard<'_, T> {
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
        let held = mutex.zip(self.state()).map(|(mutex, state)| {
            loop {
                // SAFETY: the `Rc` is kept with the guard, and outlives it.
                let guard = unsafe { &*Rc::as_ptr(&mutex) }.lock().expect("a panic ends the model");
                if is_promised || state.get() == State::Open {
                    state.set(State::Held);
                    break (guard, mutex, Holding(state, self.word()));
                }
                drop(guard);
                loom::thread::yield_now();
            }
        });
        // SAFETY: as for `Sync`.
        Guard { value: unsafe { &mut *self.value.get() }, held }
    }

    /// It waits, since a caller that is turned away only puts its work off. But that could deadlock
    /// with a lock that is tried out of order, so there it does not.
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        if footprint::note(|it| &mut it.tried, self.address()) {
            return None;
        }
        let Some(word) = self.word() else { return Some(self.lock()) };
        step(Some(word));
        let state = self.state().unwrap_or_default();
        (state.get() == State::Open).then(|| {
            state.set(State::Promised);
            self.guard(true, true)
        })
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

//! Atomics that can be made in a constant or from zeroes, which loom's cannot.
//!
//! Their memory keeps the initial value for good, and the execution keeps the change since then, by
//! address. So a static is as new in each execution. An atomic that is moved forgets its changes.

use super::execution::{self, ByAddress};
use super::footprint;
use std::cell::Cell;
use std::rc::Rc;

pub use std::sync::atomic::Ordering;

/// The latest value less the initial one, wrapping.
pub(super) type Changes = ByAddress<u64>;

/// An atomic during a race.
#[derive(Default)]
pub(super) struct Racing {
    /// The change before the race.
    earlier: Cell<Option<u64>>,
    /// The change in the race.
    change: loom::sync::atomic::AtomicU64,
}

/// Any of the atomics, as 64 bits.
#[derive(Clone, Copy)]
struct Word {
    address: usize,
    initial: u64,
}

enum Phase {
    /// The value.
    Alone(u64),
    /// The value at the start of the race, and the change to it.
    Racing(u64, Rc<Racing>),
}

impl Word {
    fn phase(self) -> Phase {
        execution::with(|it| {
            it.step();
            let change = it.atomics.get(&self.address).copied().unwrap_or(0);
            let Some(race) = it.race() else {
                return Phase::Alone(self.initial.wrapping_add(change));
            };
            let racing = race.atomics.at(self.address);
            let earlier = racing.earlier.get().unwrap_or(change);
            racing.earlier.set(Some(earlier));
            Phase::Racing(self.initial.wrapping_add(earlier), racing)
        })
    }

    fn note(self, value: u64) {
        footprint::note(|it| &mut it.written, self.address);
        execution::with(|it| it.atomics.insert(self.address, value.wrapping_sub(self.initial)));
    }

    fn load(self, order: Ordering) -> u64 {
        match self.phase() {
            Phase::Alone(value) => value,
            Phase::Racing(base, racing) => base.wrapping_add(racing.change.load(order)),
        }
    }

    fn store(self, value: u64, order: Ordering) {
        if let Phase::Racing(base, racing) = self.phase() {
            racing.change.store(value.wrapping_sub(base), order);
        }
        self.note(value);
    }

    fn swap(self, value: u64, order: Ordering) -> u64 {
        let old = match self.phase() {
            Phase::Alone(old) => old,
            Phase::Racing(base, racing) => {
                base.wrapping_add(racing.change.swap(value.wrapping_sub(base), order))
            }
        };
        self.note(value);
        old
    }

    fn add(self, amount: u64, order: Ordering) -> u64 {
        let old = match self.phase() {
            Phase::Alone(old) => old,
            Phase::Racing(base, racing) => {
                base.wrapping_add(racing.change.fetch_add(amount, order))
            }
        };
        self.note(old.wrapping_add(amount));
        old
    }

    fn exchange(self, old: u64, new: u64, ok: Ordering, failed: Ordering) -> Result<u64, u64> {
        let found = match self.phase() {
            Phase::Alone(found) => found,
            Phase::Racing(base, racing) => {
                let (old, new) = (old.wrapping_sub(base), new.wrapping_sub(base));
                let (Ok(found) | Err(found)) = racing.change.compare_exchange(old, new, ok, failed);
                base.wrapping_add(found)
            }
        };
        if found != old {
            return Err(found);
        }
        self.note(new);
        Ok(found)
    }

    /// Replaces the latest value with `f` of it. The first guess saves loom a load to branch on.
    fn modify(self, order: Ordering, f: impl Fn(u64) -> u64) -> u64 {
        let change = execution::with(|it| it.atomics.get(&self.address).copied().unwrap_or(0));
        let mut old = self.initial.wrapping_add(change);
        while let Err(found) = self.exchange(old, f(old), order, Ordering::Relaxed) {
            old = found;
        }
        old
    }
}

macro_rules! integers {
    ($($atomic:ident: $integer:ty),*) => {$(
        #[derive(Debug)]
        #[repr(transparent)]
        pub(crate) struct $atomic(std::sync::atomic::$atomic);

        #[allow(clippy::unnecessary_cast, reason = "one of the widths is that of a word")]
        impl $atomic {
            pub(crate) const fn new(value: $integer) -> Self {
                $atomic(std::sync::atomic::$atomic::new(value))
            }

            fn word(&self) -> Word {
                let initial = self.0.load(Ordering::Relaxed) as u64;
                Word { address: std::ptr::from_ref(self).addr(), initial }
            }

            pub(crate) fn load(&self, order: Ordering) -> $integer {
                self.word().load(order) as $integer
            }

            pub(crate) fn store(&self, value: $integer, order: Ordering) {
                self.word().store(value as u64, order);
            }

            pub(crate) fn swap(&self, value: $integer, order: Ordering) -> $integer {
                self.word().swap(value as u64, order) as $integer
            }

            pub(crate) fn compare_exchange(
                &self,
                old: $integer,
                new: $integer,
                ok: Ordering,
                failed: Ordering,
            ) -> Result<$integer, $integer> {
                let result = self.word().exchange(old as u64, new as u64, ok, failed);
                result.map(|old| old as $integer).map_err(|found| found as $integer)
            }

            pub(crate) fn compare_exchange_weak(
                &self,
                old: $integer,
                new: $integer,
                ok: Ordering,
                failed: Ordering,
            ) -> Result<$integer, $integer> {
                self.compare_exchange(old, new, ok, failed)
            }

            pub(crate) fn fetch_update(
                &self,
                ok: Ordering,
                failed: Ordering,
                mut f: impl FnMut($integer) -> Option<$integer>,
            ) -> Result<$integer, $integer> {
                let mut old = self.load(failed);
                loop {
                    match self.compare_exchange(old, f(old).ok_or(old)?, ok, failed) {
                        Ok(old) => return Ok(old),
                        Err(found) => old = found,
                    }
                }
            }

            pub(crate) fn fetch_add(&self, amount: $integer, order: Ordering) -> $integer {
                self.word().add(amount as u64, order) as $integer
            }

            pub(crate) fn fetch_sub(&self, amount: $integer, order: Ordering) -> $integer {
                self.word().add((amount as u64).wrapping_neg(), order) as $integer
            }

            pub(crate) fn fetch_max(&self, value: $integer, order: Ordering) -> $integer {
                self.word().modify(order, |old| old.max(value as u64)) as $integer
            }

            pub(crate) fn fetch_or(&self, bits: $integer, order: Ordering) -> $integer {
                self.word().modify(order, |old| old | bits as u64) as $integer
            }

            pub(crate) fn fetch_and(&self, bits: $integer, order: Ordering) -> $integer {
                self.word().modify(order, |old| old & bits as u64) as $integer
            }
        }
    )*};
}
integers!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);

#[repr(transparent)]
pub(crate) struct AtomicPtr<T>(std::sync::atomic::AtomicPtr<T>);

impl<T> AtomicPtr<T> {
    pub(crate) const fn new(pointer: *mut T) -> Self {
        AtomicPtr(std::sync::atomic::AtomicPtr::new(pointer))
    }

    fn word(&self) -> Word {
        let initial = self.0.load(Ordering::Relaxed).expose_provenance() as u64;
        Word { address: std::ptr::from_ref(self).addr(), initial }
    }

    pub(crate) fn load(&self, order: Ordering) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.word().load(order) as usize)
    }

    pub(crate) fn store(&self, pointer: *mut T, order: Ordering) {
        self.word().store(pointer.expose_provenance() as u64, order);
    }
}

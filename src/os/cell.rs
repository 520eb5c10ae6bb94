//! Cells for metadata that lives for ever and has one writer at a time.
//!
//! They are atomics, so a stale reader sees an old value and never causes undefined behaviour. They
//! compile to plain loads and stores.

#![allow(unsafe_code)]

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use std::marker::PhantomData;
use std::ptr;

/// An integer that a [`Solo`] can hold.
pub(crate) trait Integer {
    type Atomic;
}

/// An integer with one writer at a time, which therefore needs no locked instruction.
///
/// `get` and `set` are relaxed. The lock or heap that passes from one writer to the next orders them.
#[repr(transparent)]
pub(crate) struct Solo<T: Integer>(T::Atomic);

macro_rules! solo {
    ($($integer:ty: $atomic:ty),*) => {$(
        impl Integer for $integer {
            type Atomic = $atomic;
        }

        #[allow(dead_code, reason = "not every width uses every method")]
        impl Solo<$integer> {
            pub(crate) const fn new(value: $integer) -> Self {
                Solo(<$atomic>::new(value))
            }

            #[inline(always)]
            pub(crate) fn get(&self) -> $integer {
                self.0.load(Relaxed)
            }

            #[inline(always)]
            pub(crate) fn set(&self, value: $integer) {
                self.0.store(value, Relaxed);
            }

            #[inline(always)]
            pub(crate) fn add(&self, amount: $integer) {
                self.set(self.get().wrapping_add(amount));
            }

            #[inline(always)]
            pub(crate) fn sub(&self, amount: $integer) {
                self.set(self.get().wrapping_sub(amount));
            }

            /// A plain read, which the compiler can fold into its use.
            ///
            /// # Safety
            /// No other thread writes it meanwhile.
            #[inline(always)]
            pub(crate) unsafe fn undisturbed(&self) -> $integer {
                #[cfg(loom)]
                return self.get();
                #[cfg(not(loom))]
                // SAFETY: the pointer is to a live atomic, and the read races with no write.
                unsafe {
                    self.0.as_ptr().read()
                }
            }

            /// Pairs with [`Self::release`].
            #[inline(always)]
            pub(crate) fn acquire(&self) -> $integer {
                self.0.load(Acquire)
            }

            /// Pairs with [`Self::acquire`].
            #[inline(always)]
            pub(crate) fn release(&self, value: $integer) {
                self.0.store(value, Release);
            }
        }
    )*};
}
solo!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64, usize: AtomicUsize);

/// An optional reference to metadata.
#[repr(transparent)]
pub(crate) struct Link<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Link<T> {
    pub(crate) const fn none() -> Self {
        Link(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) const fn to(target: &'static T) -> Self {
        Link(AtomicPtr::new(ptr::from_ref(target).cast_mut()), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: only null and `&'static T` are stored. `Acquire` pairs with the `Release` in
        // `set`, so the target's initialisation is visible.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn set(&self, target: Option<&'static T>) {
        let pointer = target.map_or(ptr::null(), ptr::from_ref);
        // Pairs with the `Acquire` in `get`.
        self.0.store(pointer.cast_mut(), Release);
    }

    /// Follows a list from here, through the link that `next` picks in each element.
    pub(crate) fn iter<F>(&self, next: F) -> impl Iterator<Item = &'static T> + use<T, F>
    where
        F: Fn(&T) -> &Link<T>,
    {
        std::iter::successors(self.get(), move |element| next(element).get())
    }

    /// Puts `element` at the front of the list that starts here.
    pub(crate) fn push(&self, element: &'static T, next: impl Fn(&T) -> &Link<T>) {
        next(element).set(self.get());
        self.set(Some(element));
    }

    /// Takes the front of the list that starts here.
    pub(crate) fn pop(&self, next: impl Fn(&T) -> &Link<T>) -> Option<&'static T> {
        let element = self.get()?;
        self.set(next(element).get());
        Some(element)
    }

    /// Takes `element` out of the list that starts here, if it is in it.
    pub(crate) fn remove(&self, element: &T, next: impl Fn(&T) -> &Link<T>) {
        let mut link = self;
        while let Some(candidate) = link.get() {
            if ptr::eq(candidate, element) {
                return link.set(next(element).get());
            }
            link = next(candidate);
        }
    }
}

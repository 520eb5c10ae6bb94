//! A `Cell<&'static T>` for a constant thread-local.
//!
//! Rust 1.88 lets a constant hold a pointer to a static with atomics in it, but not a reference.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

#[repr(transparent)]
pub(crate) struct RefSlot<T>(Cell<NonNull<T>>);

impl<T> RefSlot<T> {
    pub(super) const fn new(value: &'static T) -> Self {
        // SAFETY: a reference is not null.
        RefSlot(Cell::new(unsafe { NonNull::new_unchecked(std::ptr::from_ref(value).cast_mut()) }))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> &'static T {
        // SAFETY: it only ever holds a `&'static T`.
        unsafe { self.0.get().as_ref() }
    }

    #[inline(always)]
    pub(super) fn set(&self, value: &'static T) {
        self.0.set(NonNull::from(value));
    }

    #[inline(always)]
    pub(super) fn replace(&self, value: &'static T) -> &'static T {
        let old = self.get();
        self.set(value);
        old
    }
}

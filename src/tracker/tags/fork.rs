//! The locks that `fork` takes after the space lock: the stripes, and the leaves over metadata.

#![allow(unsafe_code)]

use crate::tracker::cells::text;
use crate::tracker::nodes::{slots, stripe};
use crate::tracker::space::slab;

pub(crate) fn before_fork() {
    stripe::before_fork();
    slots::FREE.hold_for_fork();
    text::SPARE.hold_for_fork();
    slab::before_fork();
}

/// # Safety
/// It follows [`before_fork`] on the same thread.
pub(crate) unsafe fn after_fork() {
    // SAFETY: `before_fork` took each of these on this thread.
    unsafe {
        slab::after_fork();
        text::SPARE.release_after_fork();
        slots::FREE.release_after_fork();
        stripe::after_fork();
    }
}

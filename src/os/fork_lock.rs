//! Holding locks of different types across a `fork`.

#![allow(unsafe_code)]

use super::Lock;

/// A lock of any type, so that a module can list its locks without showing what they guard.
pub(crate) trait ForkLock {
    /// Takes the lock and keeps it.
    fn hold(&self);

    /// # Safety
    /// The calling thread has called [`ForkLock::hold`], and has not released the lock since.
    unsafe fn release(&self);
}

impl<T> ForkLock for Lock<T> {
    fn hold(&self) {
        self.hold_for_fork();
    }

    unsafe fn release(&self) {
        // SAFETY: the only way to meet this function's condition is the call above.
        unsafe { self.release_after_fork() }
    }
}

//! What the layers above need in order to survive a `fork`.

#![allow(unsafe_code)]

use super::Lock;

/// The [`ForkHandler`](super::ForkHandler) that only holds a static lock.
macro_rules! holding {
    ($lock:path) => {{
        #[allow(unsafe_code)]
        unsafe fn resume(_: bool) {
            // SAFETY: `prepare` took it on this thread.
            unsafe { $lock.release_after_fork() }
        }
        $crate::os::ForkHandler { prepare: || $lock.hold_for_fork(), resume }
    }};
}
pub(crate) use holding;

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

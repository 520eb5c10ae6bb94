//! Keeps signals away from nmt's threads.
//!
//! A program that blocks a signal and waits for it with `sigwait` or `signalfd` is killed by that
//! signal if any thread has it unblocked, and nmt's threads may have started before it blocked any.

#![allow(unsafe_code)]

/// Runs `f` with every signal blocked, which the threads that it starts inherit.
#[cfg(target_os = "linux")]
pub(super) fn blocked<R>(f: impl FnOnce() -> R) -> R {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the call only reads `self.0`, and the null pointer asks for no old mask.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }

    // SAFETY: a `sigset_t` is an array of integers, for which zeroes are valid. Each call gets
    // references to the two locals, and keeps none.
    let _restore = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        // Faults go to the thread that caused them, and the program's crash handler should run.
        for fault in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        Restore(before)
    };
    f()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn blocked<R>(f: impl FnOnce() -> R) -> R {
    f()
}

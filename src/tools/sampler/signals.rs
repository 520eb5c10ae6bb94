//! Keeps signals away from the sampler's threads.
//!
//! A program that blocks a signal and waits for it with `sigwait` or `signalfd` is killed by that
//! signal if any thread has it unblocked, and the sampler may have started before `main`.

#![allow(unsafe_code)]

/// Runs `f` with every signal blocked, which the threads that it starts inherit.
#[cfg(target_os = "linux")]
pub(super) fn blocked<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is one that `pthread_sigmask` filled in.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }

    // SAFETY: a `sigset_t` is plain data, and both sets are valid for the calls.
    let _restore = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        // Faults go to the thread that caused them, and the program's crash handler should run.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS] {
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

//! Running something when the process aborts. Only the Linux back end can.

#![allow(unsafe_code)]

/// Has `hook` run in a handler for `SIGABRT`, ahead of what the program has set for that signal so far.
/// Only the first call has an effect.
#[cfg(all(target_os = "linux", not(nmt_portable), not(loom)))]
pub(crate) fn on_abort(hook: &'static fn()) {
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    /// It lets one caller in without making the others wait, and guards no data.
    static TAKEN: AtomicBool = AtomicBool::new(false);
    static SAVED: OnceLock<(fn(), libc::sigaction)> = OnceLock::new();

    extern "C" fn handle(signal: libc::c_int) {
        let Some((hook, earlier)) = SAVED.get() else { return };
        hook();
        // SAFETY: `earlier` is what the kernel gave for this signal, and both calls may be made in a
        // handler. The signal is blocked here, so it reaches the earlier action after the return.
        unsafe {
            libc::sigaction(signal, earlier, std::ptr::null_mut());
            libc::raise(signal);
        }
    }

    if TAKEN.swap(true, Relaxed) {
        return;
    }
    // SAFETY: zeroes are a valid `sigaction`, and each pointer is null or to one. `handle` has the
    // signature for an action without `SA_SIGINFO`, and `start_up` keeps it mapped.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(libc::SIGABRT, std::ptr::null(), &mut action) == 0 {
            SAVED.get_or_init(|| (*hook, action));
            action.sa_sigaction = handle as *const () as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGABRT, &action, std::ptr::null_mut());
        }
    }
}

#[cfg(not(all(target_os = "linux", not(nmt_portable), not(loom))))]
pub(crate) fn on_abort(_: &'static fn()) {}

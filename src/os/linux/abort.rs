//! Running a hook if the process aborts. The signal handler is installed only while somebody watches.

#![allow(unsafe_code)]

use super::direct;
use crate::os::{Link, Lock};
use libc::{SIGABRT, sigaction};
use std::cell::UnsafeCell;
use std::{mem, ptr};

/// How many calls of [`watch_abort`] have not been followed by [`stop_watching_abort`] yet.
pub(super) static STRETCHES: Lock<usize> = Lock::new(0);
static HOOK: Link<fn()> = Link::none();

/// The program's action, which the handler has displaced.
struct Earlier(UnsafeCell<sigaction>);
// SAFETY: only the kernel reads and writes it.
unsafe impl Sync for Earlier {}
// SAFETY: zeroes are the default action.
static EARLIER: Earlier = Earlier(UnsafeCell::new(unsafe { mem::zeroed() }));

extern "C" fn handle(_: libc::c_int) {
    HOOK.get().inspect(|hook| hook());
    // SAFETY: `EARLIER` is what the kernel gave for this signal, and both calls may be made in a
    // handler. The signal is blocked here, so it reaches the earlier action after the return.
    unsafe {
        direct::sigaction(SIGABRT, EARLIER.0.get(), ptr::null_mut());
        libc::raise(SIGABRT);
    }
}

fn is_installed() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, which the call may write to.
    let now = unsafe {
        let mut now: sigaction = mem::zeroed();
        direct::sigaction(SIGABRT, ptr::null(), &mut now);
        now
    };
    now.sa_sigaction == handle as *const () as usize
}

/// Until [`stop_watching_abort`], `hook` runs on `SIGABRT`, ahead of what the program has set.
pub(crate) fn watch_abort(hook: &'static fn()) {
    let mut stretches = STRETCHES.lock();
    *stretches += 1;
    HOOK.set(Some(hook));
    if *stretches == 1 && !is_installed() {
        // SAFETY: zeroes are a valid `sigaction`. `handle` has the signature for an action without
        // `SA_SIGINFO`, and `start_up` keeps it mapped.
        unsafe {
            let mut action: sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (handle as *const () as usize, libc::SA_RESTART);
            direct::sigaction(SIGABRT, &action, EARLIER.0.get());
        }
    }
}

/// Ends one [`watch_abort`]. The last puts the program's action back, unless it has set a new one.
pub(crate) fn stop_watching_abort() {
    let mut stretches = STRETCHES.lock();
    *stretches -= 1;
    if *stretches == 0 && is_installed() {
        // SAFETY: `EARLIER` is what the kernel gave for this signal.
        unsafe { direct::sigaction(SIGABRT, EARLIER.0.get(), ptr::null_mut()) };
    }
}

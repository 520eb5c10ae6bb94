//! The C library's threads, which start with signals blocked.
//!
//! A program that blocks a signal and waits for it with `sigwait` or `signalfd` is killed by that
//! signal if any thread has it unblocked.
//!
//! The program's own code expects one of the standard library's threads, with its name and its guard
//! against overflows. A sampler has bare ones: they start at times that the program cannot foresee,
//! and the standard library's take a lock as they start, which a forked child may find held.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::Builder;
use std::{io, mem, ptr};

use super::super::Name;
use crate::front::scope::as_reader;

const STACK: usize = 2 << 20;

/// Dropping it lets the thread run on.
#[derive(Debug)]
pub(in crate::background) struct Native(usize);

/// The signals that a thread's creator had blocked.
#[derive(Clone, Copy)]
pub(super) struct Mask(libc::sigset_t);

impl Mask {
    fn block_all() -> Mask {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: a `sigset_t` is an array of integers, for which zeroes are valid. Each call gets
        // references to the two locals, and keeps none.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            // Faults go to the thread that caused them, and the program's crash handler should run.
            for fault in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut all, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            Mask(before)
        }
    }

    /// What the program itself had blocked.
    fn without_deferred(mut self) -> Mask {
        for signal in (1..=64).filter(|signal| crate::os::is_deferred(*signal)) {
            // SAFETY: the call only changes the set.
            unsafe { libc::sigdelset(&mut self.0, signal) };
        }
        self
    }

    pub(super) fn restore(&self) {
        // SAFETY: the call only reads the set, and the null pointer asks for no old one.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

impl Native {
    pub(super) fn start(
        name: Name,
        body: impl FnOnce(&Mask) + Send + 'static,
    ) -> io::Result<Native> {
        // A new thread inherits its creator's mask. If it set its own, a signal could come first.
        let mask = Mask::block_all();
        let programs = mask.without_deferred();
        let body = move || body(&programs);
        // The body stays within reach, so that after a failure it is not dropped under `nmt/readers`.
        let slot = as_reader(|| Arc::new(Mutex::new(Some(body))));
        let shared = Arc::clone(&slot);
        let run = move || {
            let body = shared.lock().ok().and_then(|mut body| body.take());
            drop(shared);
            body.into_iter().for_each(|body| body());
        };
        let started = as_reader(|| match name {
            Name::Sampler | Name::Details | Name::Journal => Native::bare(name.text(), run),
            Name::Events | Name::Limits | Name::Reclaim => {
                let builder = Builder::new().name(name.text().to_string_lossy().into());
                builder.spawn(run).map(|handle| Native(handle.into_pthread_t() as usize))
            }
        });
        mask.restore();
        started
    }

    fn bare<F: FnOnce() + Send + 'static>(name: &'static CStr, run: F) -> io::Result<Native> {
        extern "C" fn enter<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
            // SAFETY: it is the box below, which only this thread has now.
            let (name, run) = *unsafe { Box::from_raw(start.cast::<(&CStr, F)>()) };
            _ = rustix::thread::set_name(name);
            _ = catch_unwind(AssertUnwindSafe(run));
            ptr::null_mut()
        }
        let start = Box::into_raw(Box::new((name, run)));
        // SAFETY: the attributes are initialised before their use. A thread takes the box over, and
        // without one it is still this function's.
        unsafe {
            let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, STACK);
            let mut create = |attributes| {
                libc::pthread_create(&mut thread, attributes, enter::<F>, start.cast())
            };
            let error = match create(&attributes) {
                // The program's thread-locals need a larger stack.
                libc::EINVAL => create(ptr::null()),
                error => error,
            };
            libc::pthread_attr_destroy(&mut attributes);
            if error != 0 {
                drop(Box::from_raw(start));
                return Err(io::Error::from_raw_os_error(error));
            }
            Ok(Native(thread as usize))
        }
    }

    pub(in crate::background) fn join(self) {
        // SAFETY: the thread is this value's, and is neither joined nor detached after this.
        unsafe { libc::pthread_join(mem::ManuallyDrop::new(self).0 as _, ptr::null_mut()) };
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: the thread is this value's, and was not joined.
        unsafe { libc::pthread_detach(self.0 as _) };
    }
}

//! Tells gdb of generated code, through its JIT interface.

#[cfg(all(
    target_os = "linux",
    not(nmt_portable),
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod linux;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::Error;
use crate::events::{Subscription, Waiter};
use crate::tracker::space::SPACE;
#[cfg(all(
    target_os = "linux",
    not(nmt_portable),
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
use linux::subscribe;

#[cfg(not(all(
    target_os = "linux",
    not(nmt_portable),
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
fn subscribe() -> Result<Subscription, Error> {
    Err(Error::new(crate::ErrorKind::Unsupported, "GdbJit needs Linux on x86-64 or AArch64"))
}

/// Keeps generated code registered with gdb, until it is dropped.
///
/// `bt` and `break NAME` then know the code, in a live process and in a core, whether gdb was there
/// from the start or not. While this lives, [`add`](super::add), [`relocate`](super::relocate) and
/// [`remove`](super::remove) return only once gdb's list has the change, so a breakpoint is in place
/// before the code first runs.
///
/// ```no_run
/// let _gdb = nmt::code::GdbJit::start()?;
/// nmt::code::add(0x7000_0000, 64, "fibonacci", nmt::code::Kind::Function)?;
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "code is only registered while this lives"]
pub struct GdbJit {
    subscription: Subscription,
}

impl GdbJit {
    /// Registers the code that exists, and from then on each change.
    ///
    /// # Errors
    ///
    /// If the system is not Linux on x86-64 or AArch64, or a `GdbJit` exists. Also if this is the first
    /// one, and another runtime in the process, such as LLVM or wasmtime, has code registered with gdb.
    pub fn start() -> Result<GdbJit, Error> {
        let subscription = subscribe()?;
        let waiter = Some(subscription.waiter());
        drop(with_current(|current| std::mem::replace(current, waiter)));
        STARTED.store(true, Relaxed);
        subscription.flush();
        Ok(GdbJit { subscription })
    }

    /// Returns once gdb's list has lost the code whose memory was uncommitted or released. Only those
    /// calls do not wait for that themselves.
    pub fn flush(&self) {
        self.subscription.flush();
    }
}

/// Whether a `GdbJit` has ever started. It only spares other programs a lock, so it needs no order.
static STARTED: AtomicBool = AtomicBool::new(false);

/// Runs `f` on the waiter of the latest `GdbJit`. `f` neither allocates nor frees.
fn with_current<R>(f: impl FnOnce(&mut Option<Waiter>) -> R) -> R {
    static CURRENT: Mutex<Option<Waiter>> = Mutex::new(None);
    // A fork holds the space lock, so no child finds the mutex taken.
    let _space = SPACE.lock();
    f(&mut CURRENT.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Waits until gdb's list has every change so far.
pub(super) fn catch_up() {
    if STARTED.load(Relaxed)
        && let Some(waiter) = with_current(|current| current.clone())
    {
        waiter.wait();
    }
}

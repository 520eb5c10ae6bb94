//! Making a tag current: for a closure, a guard, a future, a span or a collection.

#[cfg(feature = "allocator-api2")]
mod allocator;
mod future;
#[cfg(feature = "tracing")]
mod layer;
mod measure;

#[cfg(feature = "allocator-api2")]
pub use allocator::TagAllocator;
#[cfg(feature = "stream")]
pub use future::StreamExt;
pub use future::Tagged;
#[cfg(feature = "tracing")]
pub use layer::TagLayer;
pub use measure::{Measurement, measure};

use crate::heap::{self, Fallible, Restore, Witness, thread};
use crate::tracker::budget::{Refusal, last_words};
use crate::{Overrun, Tag};
use std::fmt;

/// Keeps a tag current on this thread, and brings back the previous one when it is dropped.
///
/// Do not hold it across an `.await`: other tasks would run under the tag. Use
/// [`tagged`](crate::FutureExt::tagged) there. It is not `Send`, so a multi-threaded executor
/// rejects that:
///
/// ```compile_fail,E0277
/// fn spawn(_: impl Send) {}
/// spawn(nmt::Tag::current().enter());
/// ```
#[must_use = "the tag is left when the guard is dropped"]
pub struct Entered {
    _fence: Fence,
    _restore: Restore,
}

/// Keeps calls of `malloc` between its making and its drop. The compiler takes that function to
/// read nothing of the program's, and would otherwise drop a change to the thread's state around it.
struct Fence;

impl Fence {
    #[inline(always)]
    fn new() -> Fence {
        drop(Fence);
        Fence
    }
}

impl Drop for Fence {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(feature = "malloc") {
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        }
    }
}

impl fmt::Debug for Entered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entered").finish_non_exhaustive()
    }
}

impl Tag {
    /// The tag that this thread's allocations count for: `untagged`, outside any scope.
    // Not inlined, since a coroutine's next call may be on another thread.
    #[inline(never)]
    pub fn current() -> Tag {
        thread().current_tag()
    }

    /// Runs `f` with this tag current.
    #[inline]
    pub fn scope<R>(&self, f: impl FnOnce() -> R) -> R {
        let _entered = self.enter();
        f()
    }

    /// Makes this tag current in place of the one that is, until the guard is dropped.
    ///
    /// For a tag of the `nmt` subtree it does nothing.
    #[inline]
    pub fn enter(&self) -> Entered {
        Entered { _restore: heap::enter(self), _fence: Fence::new() }
    }

    /// Makes this tag current for the rest of the thread's life, outside other scopes.
    ///
    /// It is for a pool's start hook. Inside a scope, it lasts until that scope ends.
    pub fn set_thread_default(&self) {
        std::mem::forget(self.enter());
    }
}

/// Wraps `f` so that it runs under the tag that is current now, on whichever thread calls it.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// static EXPORT: nmt::Tag = nmt::Tag::new("export");
///
/// let job = EXPORT.scope(|| nmt::in_current_tag(|| vec![0u8; 1000]));
/// let rows = std::thread::spawn(job).join().unwrap();
/// assert_eq!(EXPORT.usage().live_bytes, 1000);
/// ```
pub fn in_current_tag<R>(f: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let tag = Tag::current();
    move || tag.scope(f)
}

/// Runs `f` so that hard limits may refuse its allocations.
///
/// Keep `f` to calls that take a refusal, such as `try_reserve`: `push` and `Box::new` abort.
/// On Linux, a line on stderr then names the tag and the limit.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// let query = nmt::Tag::named("query")?;
/// query.set_budget(nmt::Budget::unlimited().hard(1 << 20));
///
/// let mut rows: Vec<u8> = Vec::new();
/// assert!(query.scope(|| nmt::fallible(|| rows.try_reserve(2 << 20))).is_err());
/// # Ok::<(), nmt::Error>(())
/// ```
#[inline]
pub fn fallible<R>(f: impl FnOnce() -> R) -> R {
    struct Reset(Fallible);
    impl Drop for Reset {
        #[inline(always)]
        fn drop(&mut self) {
            last_words::dismiss();
            heap::set_fallible(self.0);
        }
    }
    let witness = Witness::new();
    let _reset = Reset(heap::set_fallible(witness.call()));
    let _fence = Fence::new();
    f()
}

/// The hard limit that refused this thread's last refused allocation, commit or charge.
///
/// It is `None` if nothing was refused, if the last refusal was the operating system's, or if the
/// limit was that of a transient tag which has closed since. Calls that succeed do not clear it.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// let tenant = nmt::Tag::named("tenant")?;
/// tenant.set_budget(nmt::Budget::unlimited().hard(1 << 20));
///
/// let mut rows: Vec<u8> = Vec::new();
/// assert!(tenant.child("sort")?.scope(|| nmt::fallible(|| rows.try_reserve(2 << 20))).is_err());
/// assert_eq!(nmt::last_refusal().unwrap().tag, Some(tenant));
/// # Ok::<(), nmt::Error>(())
/// ```
pub fn last_refusal() -> Option<Overrun> {
    Refusal::latest()?.overrun()
}

/// Until the guard is dropped, this thread allocates under `nmt/readers`, which no budget refuses and
/// no profile samples. User code must not run meanwhile.
#[inline(never)]
pub(crate) fn enter_readers() -> Entered {
    Entered { _restore: thread().enter_readers(), _fence: Fence::new() }
}

/// Runs `f` under [`enter_readers`].
pub(crate) fn as_reader<R>(f: impl FnOnce() -> R) -> R {
    let _entered = enter_readers();
    f()
}

/// Whether Rust's allocations are nmt's: [`Nmt`](crate::Nmt) is the global allocator, or the default
/// one calls nmt's `malloc`.
#[inline(never)]
pub(crate) fn is_global() -> bool {
    as_reader(|| {
        let before = thread().allocated_bytes();
        drop(std::hint::black_box(Box::new(0u8)));
        thread().allocated_bytes() != before
    })
}

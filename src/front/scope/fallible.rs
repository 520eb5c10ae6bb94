//! Letting hard limits refuse allocations.

use super::entered::Fence;
use crate::Overrun;
use crate::heap::{self, Fallible, Witness};
use crate::tracker::budget::{Refusal, last_words};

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

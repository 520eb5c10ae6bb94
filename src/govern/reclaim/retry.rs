//! Making room for a request that a hard limit has refused.

use super::round;
use crate::front::scope::fallible;
use crate::tracker::budget::{Holder, Refusal};
use crate::{Overrun, heap};

/// From this try on, at least twice as much is freed as the time before. A closure that is refused
/// again and again is taking many small steps, or losing the room to other threads.
const PATIENT_TRIES: u32 = 8;
/// By then there is nothing left to free, unless the closure itself keeps adding to it.
const MAX_TRIES: u32 = 64;

/// Like [`fallible`], but if `f` fails after a refusal, it runs the reclaimers under the limit that
/// refused, for the shortfall, and calls `f` again for as long as that makes progress.
///
/// Reclaimers run on this thread, or are waited for. So **hold no lock that a reclaimer takes**, nor
/// anything else that one waits for: take such a lock inside `f`.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// let (db, cache) = (nmt::Tag::named("db")?, nmt::Tag::named("db/cache")?);
/// db.set_budget(nmt::Budget::unlimited().hard(10 << 20));
/// let mut pages = cache.scope(|| vec![vec![0u8; 1 << 20]; 8]);
/// let _reclaimer = cache.on_pressure(move |bytes| {
///     pages.truncate(pages.len().saturating_sub(bytes.div_ceil(1 << 20) as usize));
/// })?;
///
/// let mut rows: Vec<u8> = Vec::new();
/// db.scope(|| nmt::reclaiming(|| rows.try_reserve_exact(4 << 20)))?;
/// assert!(cache.usage().live_bytes < 6 << 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// The last error of `f`, if no limit caused it, the request is larger than the whole limit, the
/// reclaimers free nothing more, or `f` has been called 64 times.
#[inline]
pub fn reclaiming<T, E>(mut f: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    if Refusal::latest().is_some() {
        return retry(f, None);
    }
    let result = fallible(&mut f);
    if Refusal::latest().is_none() { result } else { retry(f, Some(result)) }
}

/// `first` is the result of the first try, if that has been made.
#[inline(never)]
fn retry<T, E>(
    mut f: impl FnMut() -> Result<T, E>,
    mut first: Option<Result<T, E>>,
) -> Result<T, E> {
    let mut retries = Retries::default();
    let mut latest = Refusal::latest();
    loop {
        let result = first.take().unwrap_or_else(|| {
            Refusal::set_latest(None);
            fallible(&mut f)
        });
        let refusal = Refusal::latest();
        let is_final = result.is_ok() || !refusal.is_some_and(|it| retries.make_room(it));
        // Reclaimers may have had refusals of their own. An error without one may be the system's.
        latest = refusal.or(latest.filter(|_| result.is_ok()));
        Refusal::set_latest(latest);
        if is_final {
            return result;
        }
    }
}

#[derive(Default)]
struct Retries {
    count: u32,
    /// What the reclaimers were last asked for.
    wanted: u64,
    has_found_room: bool,
    /// What was charged at the refusal before.
    charged: Option<u64>,
}

impl Retries {
    /// Returns whether another try is worth while.
    fn make_room(&mut self, refusal: Refusal) -> bool {
        self.count += 1;
        let Some(overrun) = refusal.overrun() else { return false };
        let Overrun { limit_bytes, charged_bytes, .. } = overrun;
        let Some(allowed) = limit_bytes.checked_sub(refusal.asked) else { return false };
        if self.count == MAX_TRIES {
            return false;
        }
        let holder = Holder::behind(&overrun);
        let now = holder.exactly_charged();
        let mut wanted = now.saturating_sub(allowed);
        // A closure that undoes its own work is refused at the same figure each time.
        let may_fit = self.charged.replace(charged_bytes) != Some(charged_bytes) && wanted == 0;
        if wanted == 0 {
            // Another thread has made room, or the closure has freed what it took before the refusal.
            // Only a try can tell. In the second case it is short of the same bytes again.
            if !std::mem::replace(&mut self.has_found_room, true) {
                return true;
            }
            wanted = charged_bytes.saturating_sub(allowed).max(1);
        }
        if self.count >= PATIENT_TRIES {
            wanted = wanted.max(self.wanted.saturating_mul(2));
        }
        self.wanted = wanted;
        let goal = now.saturating_sub(wanted);
        // Other threads may have freed the bytes, and may have taken them again since.
        let (mut has_freed, mut was_reached) = (false, false);
        let mut excess = || {
            let excess = holder.exactly_charged().saturating_sub(goal);
            was_reached |= excess == 0;
            excess
        };
        while round::run(holder, None, &mut excess) {
            has_freed = true;
        }
        if has_freed && holder.follows_cgroup() {
            heap::trim();
        }
        has_freed || may_fit || was_reached || holder.exactly_charged() < now
    }
}

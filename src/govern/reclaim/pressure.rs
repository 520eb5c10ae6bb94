//! What the reclaimers' thread does while a limit is passed.

use std::time::{Duration, Instant};

use super::errand::Errand;
use super::roster::{self, threshold};
use super::round;
use crate::background::patiently;
use crate::govern::worker::LIMITS;
use crate::tracker::budget::{Holder, Watcher};
use crate::{Limit, Overrun, heap};

/// A limit under which nothing was freed is left alone for this long, and twice as long each further time.
const FIRST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Whether `holder` has a reclaimer at or below it. It takes no lock.
pub(in crate::govern) fn is_any_under(holder: Holder<'_>) -> bool {
    holder.key(Watcher::Reclaimers).is_some()
}

/// Has the thread carry out `errand` under the limit of `holder`.
pub(in crate::govern) fn send(holder: Holder<'_>, errand: Errand) {
    roster::with(|roster| {
        if let Some(pressure) = roster.hasten(holder, Instant::now()) {
            (pressure.rest, pressure.errand) = (Duration::ZERO, Some(errand));
        }
    });
}

struct Job {
    /// It keeps the limit's tag open and no other, since a reclaimer may be slow.
    limit: Overrun,
    dry_before: Option<Instant>,
    errand: Option<Errand>,
}

/// The round that is due, or else how long there is until one is.
fn next_job() -> Result<Job, Option<Duration>> {
    roster::with(|roster| {
        let ((key, due), now) = (roster.next_due().ok_or(None)?, Instant::now());
        if due > now {
            return Err(Some(due - now));
        }
        // A branch has a reclaimer below it, whose handle keeps its tag open.
        let limit = roster.tree.watched(key).holder().ok_or(None)?.overrun(Limit::Soft, 0);
        let pressure = roster.tree[key].pressure.as_mut().ok_or(None)?;
        Ok(Job {
            limit,
            dry_before: now.checked_sub(pressure.rest),
            errand: pressure.errand.take(),
        })
    })
}

/// The thread's step: one round under one limit. Returns when to look again.
pub(super) fn relieve() -> Option<Duration> {
    let Job { limit, dry_before, mut errand } = match next_job() {
        Ok(job) => job,
        Err(rest) => return rest,
    };
    let holder = Holder::behind(&limit);
    let (before, mut was_met) = (holder.charged(), false);
    let has_freed = round::run(holder, dry_before, || {
        // The gauges must come under a soft limit too, since the next crossing goes by them.
        let lagging = holder.charged().saturating_sub(holder.limit(Limit::Soft));
        let excess = holder.exactly_charged().saturating_sub(threshold(holder)).max(lagging);
        was_met |= excess == 0;
        excess
    });
    // What other threads allocate during a call can hide what the reclaimer frees.
    let is_exhausted = !has_freed && !was_met && holder.charged() <= before;
    if has_freed && holder.follows_cgroup() {
        patiently(heap::trim);
    }
    let is_awaited = errand.is_some();
    errand.take_if(|_| is_exhausted).into_iter().for_each(Errand::give_up);
    plan_next(holder, has_freed, errand.filter(|_| !was_met));
    if is_awaited {
        LIMITS.call();
    }
    Some(Duration::ZERO)
}

/// Sets the time of the next round, if the limit is still passed.
fn plan_next(holder: Holder<'_>, has_freed: bool, errand: Option<Errand>) {
    roster::with(|roster| {
        let key = roster.tree.find(holder)?;
        // An errand that came during the round has set the time already.
        let pressure = roster.tree[key].pressure.as_mut().filter(|it| it.errand.is_none())?;
        let longer = (pressure.rest * 2).clamp(FIRST_REST, LONGEST_REST);
        pressure.rest = if has_freed || errand.is_some() { FIRST_REST } else { longer };
        pressure.errand = errand;
        let due = Instant::now() + if has_freed { Duration::ZERO } else { pressure.rest };
        roster.schedule(key, due).map(drop)
    });
}

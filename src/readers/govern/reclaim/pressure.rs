//! What the reclaimers' thread does while a soft limit is passed.

use super::roster::{self, Demand, Key};
use crate::readers::background::patiently;
use crate::tracker::budget::Holder;
use crate::{Limit, Tag, heap};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A reclaimer that has freed nothing is left alone for this long, and twice as long each further time.
const FIRST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Rest {
    length: Duration,
    until: Instant,
}

thread_local!(static RESTS: RefCell<BTreeMap<Key, Rest>> = const { RefCell::new(BTreeMap::new()) });

/// The figure above which the reclaimers under `holder` are called.
fn threshold(holder: Holder<'_>) -> u64 {
    let kinds = if holder.follows_cgroup() { &Limit::ALL[..] } else { &[Limit::Soft] };
    kinds.iter().map(|kind| holder.limit(*kind)).fold(u64::MAX, u64::min)
}

fn pressed(tag: &Tag) -> impl Iterator<Item = Holder<'_>> {
    Holder::of(tag).lineage().filter(|holder| holder.charged() > threshold(*holder))
}

/// Whether a limit at or above `tag` calls for its reclaimers.
pub(super) fn is_on(tag: &Tag) -> bool {
    pressed(tag).next().is_some()
}

struct Relief<'a> {
    holder: Holder<'a>,
    rests: &'a mut BTreeMap<Key, Rest>,
}

impl Demand for Relief<'_> {
    /// The gauges must come down too, since `over_budget` and the next crossing go by them.
    fn excess(&self) -> u64 {
        let charged = self.holder.exactly_charged().max(self.holder.charged());
        charged.saturating_sub(threshold(self.holder))
    }

    fn may_call(&self, key: Key) -> bool {
        self.rests.get(&key).is_none_or(|rest| rest.until <= Instant::now())
    }

    fn note(&mut self, key: Key, has_freed: bool) {
        let earlier = self.rests.remove(&key);
        if !has_freed {
            let length = earlier.map_or(FIRST_REST, |rest| (rest.length * 2).min(LONGEST_REST));
            patiently(|| self.rests.insert(key, Rest { length, until: Instant::now() + length }));
        }
    }
}

/// The thread's step: one round under each limit that is passed. Returns when to look again.
pub(super) fn relieve() -> Option<Duration> {
    RESTS.with_borrow_mut(|rests| {
        let wanted = roster::list(is_on);
        rests.retain(|key, _| wanted.binary_search_by_key(key, |it| it.0).is_ok());
        // Handles to the limits alone are kept, so that a slow reclaimer keeps no other tag open.
        let limits = patiently(|| {
            let mut limits = BTreeMap::new();
            for tag in wanted.iter().filter_map(|(_, tag)| tag.upgrade()) {
                limits
                    .extend(pressed(&tag).map(|it| (it.inner_first(), it.overrun(Limit::Soft, 0))));
            }
            limits
        });
        let mut has_freed = false;
        for limit in limits.into_values() {
            let holder = Holder::behind(&limit);
            if roster::round(holder, &mut Relief { holder, rests }) {
                has_freed = true;
                if holder.follows_cgroup() {
                    patiently(heap::trim);
                }
            }
        }
        if has_freed {
            return Some(Duration::ZERO);
        }
        let rest_left = |rest: &Rest| rest.until.saturating_duration_since(Instant::now());
        let next = wanted.iter().map(|(key, _)| rests.get(key).map(rest_left).unwrap_or_default());
        next.min().map(|left| left.max(FIRST_REST))
    })
}

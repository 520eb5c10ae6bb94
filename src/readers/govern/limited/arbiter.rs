//! Choosing which limited future ends.
//!
//! Under one limit, one future is chosen at a time, and the next only once it has been dropped. A choice
//! is no sentence: the future is woken, and judged again when it is polled.

use crate::front::scope::as_reader;
use crate::readers::background::patiently;
use crate::readers::govern::table::{Table, lock};
use crate::readers::govern::worker::LIMITS;
use crate::tracker::budget::Holder;
use crate::tracker::tags::WeakTag;
use crate::{Limit, Overrun, Tag, heap};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How long the others wait for a chosen future to be polled, and then for its tag's memory to go,
/// which tasks that it has aborted may still hold.
const GRACE: Duration = Duration::from_millis(500);
/// How often the thread looks again while a limit over some future stays passed.
const TICK: Duration = Duration::from_millis(50);

struct Entry {
    /// Newer entries have higher ones.
    key: u64,
    tag: Tag,
    waker: Mutex<Option<Waker>>,
    /// Whether it is among the chosen. It changes under the table's lock, and a wake follows that.
    is_chosen: AtomicBool,
}

/// What the tag of a future that was ended still held.
struct Remains {
    tag: WeakTag,
    bytes: u64,
    since: Instant,
}

/// How far a holder's gauges were from its exact figure.
#[derive(Clone, Copy)]
struct Lag {
    of: (u8, u32),
    bytes: i64,
    holds_until: Instant,
}

struct Futures {
    all: BTreeMap<u64, Arc<Entry>>,
    chosen: BTreeMap<u64, Instant>,
    remains: Vec<Remains>,
    lag: Option<Lag>,
    /// A future has ended under a cgroup's limit, which counts the freed pages until they are purged.
    wants_trim: bool,
}

static FUTURES: Table<Futures> = Table::new(Futures {
    all: BTreeMap::new(),
    chosen: BTreeMap::new(),
    remains: Vec::new(),
    lag: None,
    wants_trim: false,
});

/// The holders at and above `tag` whose hard limits seem to be passed, nearest first.
fn passed(tag: &Tag) -> impl Iterator<Item = Holder<'_>> {
    Holder::of(tag).lineage().filter(|holder| {
        let limit = holder.limit(Limit::Hard);
        limit != u64::MAX && holder.charged() > limit
    })
}

impl Futures {
    /// The overrun, if `holder` passes its hard limit even without `leaving` bytes. Gauges lag, so they
    /// alone end no future.
    fn confirm(&mut self, holder: Holder<'_>, leaving: u64) -> Option<Overrun> {
        let passes = |charged: &u64| charged.saturating_sub(leaving) > holder.limit(Limit::Hard);
        let gauge = Some(holder.charged()).filter(passes)?;
        let (of, now) = (holder.inner_first(), Instant::now());
        // A census holds up every tag that opens or closes, and thousands of futures may end in a row.
        // So its finding serves for ten times as long as it took.
        let known = self.lag.filter(|lag| lag.of == of && now < lag.holds_until);
        let charged =
            known.map(|lag| gauge.saturating_add_signed(lag.bytes)).unwrap_or_else(|| {
                let exact = holder.exactly_charged();
                // If the gauges moved meanwhile, the difference is no lag.
                self.lag = (holder.charged() == gauge).then(|| Lag {
                    of,
                    bytes: exact.wrapping_sub(gauge) as i64,
                    holds_until: now + now.elapsed() * 10,
                });
                exact
            });
        passes(&charged).then(|| holder.overrun(Limit::Hard, charged))
    }

    fn mark(&mut self, entry: &Entry) {
        self.chosen.insert(entry.key, Instant::now());
        entry.is_chosen.store(true, Relaxed);
    }

    /// Returns whether it was chosen.
    fn unmark(&mut self, entry: &Entry) -> bool {
        entry.is_chosen.store(false, Relaxed);
        self.chosen.remove(&entry.key).is_some()
    }

    /// The bytes under `holder` that are on their way out, or `None` while a chosen future is awaited.
    fn leaving(&mut self, holder: Holder<'_>) -> Option<u64> {
        let mut bytes = 0;
        for (key, since) in &self.chosen {
            let tag = &self.all.get(key)?.tag;
            if holder.contains(tag) {
                (since.elapsed() >= GRACE).then_some(())?;
                bytes += Holder::of(tag).charged();
            }
        }
        self.remains.retain(|remains| {
            let tag = remains.tag.upgrade().filter(|_| remains.since.elapsed() < GRACE);
            let Some(tag) = tag else { return false };
            let left = remains.bytes.min(Holder::of(&tag).charged());
            bytes += if holder.contains(&tag) { left } else { 0 };
            left > 0
        });
        Some(bytes)
    }

    /// Chooses the future that must end for the limit of `holder`, if one must. Of those that hold the
    /// same, it is the one that is `polled`, or else the newest.
    fn choose(&mut self, holder: Holder<'_>, polled: Option<u64>) -> Option<(Arc<Entry>, Overrun)> {
        let leaving = self.leaving(holder)?;
        let overrun = self.confirm(holder, leaving)?;
        let candidates = self.all.values().filter(|it| !it.is_chosen.load(Relaxed));
        let largest = candidates
            .filter(|it| holder.contains(&it.tag))
            .max_by_key(|it| (Holder::of(&it.tag).charged(), Some(it.key) == polled))
            .cloned()?;
        self.mark(&largest);
        Some((largest, overrun))
    }

    /// Chooses under each of these limits. Returns the wakers of the chosen.
    fn choose_under<'a>(&mut self, holders: impl Iterator<Item = Holder<'a>>) -> Vec<Waker> {
        holders.filter_map(|holder| self.choose(holder, None)?.0.take_waker()).collect()
    }

    /// Why the future of `entry` must end now, if it must. Others that must are added to `wakers`.
    fn judge(&mut self, entry: &Entry, wakers: &mut Vec<Waker>) -> Option<Overrun> {
        self.unmark(entry);
        passed(&entry.tag).find_map(|holder| {
            if holder.is(Holder::of(&entry.tag)) {
                return self.confirm(holder, 0).inspect(|_| self.mark(entry));
            }
            let (chosen, overrun) = self.choose(holder, Some(entry.key))?;
            if chosen.key == entry.key {
                return Some(overrun);
            }
            wakers.extend(chosen.take_waker());
            None
        })
    }

    fn leave(&mut self, entry: &Entry) -> Vec<Waker> {
        self.all.remove(&entry.key);
        if !self.unmark(entry) {
            return Vec::new();
        }
        let own = Holder::of(&entry.tag);
        // What a future that still runs holds is not on its way out.
        if own.charged() > 0 && !self.all.values().any(|other| own.contains(&other.tag)) {
            let (tag, since) = (WeakTag::new(&entry.tag), Instant::now());
            self.remains.retain(|remains| {
                remains.since.elapsed() < GRACE
                    && remains.tag.upgrade().is_some_and(|earlier| !own.contains(&earlier))
            });
            self.remains.push(Remains { tag, bytes: own.charged(), since });
        }
        if own.lineage().any(Holder::follows_cgroup) {
            self.wants_trim = true;
            LIMITS.call();
        }
        self.choose_under(passed(&entry.tag))
    }
}

impl Entry {
    /// If the lock is held, the future is being polled, and is about to be judged anyway.
    fn take_waker(&self) -> Option<Waker> {
        self.waker.try_lock().ok()?.take()
    }
}

/// The thread's step: it acts for futures that are parked while something else passes their limits.
fn patrol() -> Option<Duration> {
    let (wakers, is_passed, wants_trim) = FUTURES.with(|futures| {
        let pressed = futures.all.values().filter(|it| passed(&it.tag).next().is_some());
        let tags = Vec::from_iter(pressed.map(|it| it.tag.clone()));
        let mut holders = Vec::from_iter(tags.iter().flat_map(passed));
        holders.sort_by_key(|holder| holder.inner_first());
        holders.dedup_by(|a, b| a.is(*b));
        let wakers = futures.choose_under(holders.into_iter());
        (wakers, !tags.is_empty(), std::mem::take(&mut futures.wants_trim))
    });
    wakers.into_iter().for_each(Waker::wake);
    if wants_trim {
        patiently(heap::trim);
    }
    is_passed.then_some(TICK)
}

/// A limited future's place among the others, until it is dropped.
pub(super) struct Member(Arc<Entry>);

impl Member {
    pub(super) fn join(tag: &Tag) -> Member {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        // Without the thread, polls still enforce the limits, and the next future tries again.
        let _ = LIMITS.start(patrol);
        let (key, is_chosen) = (KEYS.fetch_add(1, Relaxed), AtomicBool::new(false));
        let entry = Entry { key, tag: tag.clone(), waker: Mutex::new(None), is_chosen };
        let entry = as_reader(|| Arc::new(entry));
        FUTURES.with(|futures| futures.all.insert(key, Arc::clone(&entry)));
        if passed(tag).next().is_some() {
            LIMITS.call();
        }
        Member(entry)
    }

    pub(super) fn tag(&self) -> &Tag {
        &self.0.tag
    }

    /// A [`verdict`](Member::verdict) must follow.
    pub(super) fn set_waker(&self, waker: &Waker) {
        let mut known = lock(&self.0.waker);
        if !known.as_ref().is_some_and(|known| known.will_wake(waker)) {
            *known = Some(waker.clone());
        }
    }

    /// Why the future must end now, if it must. It takes no lock while no limit seems to be passed.
    pub(super) fn verdict(&self) -> Option<Overrun> {
        if !self.0.is_chosen.load(Relaxed) && passed(self.tag()).next().is_none() {
            return None;
        }
        let mut wakers = Vec::new();
        let verdict = FUTURES.with(|futures| futures.judge(&self.0, &mut wakers));
        wakers.into_iter().for_each(Waker::wake);
        verdict
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        FUTURES.with(|futures| futures.leave(&self.0)).into_iter().for_each(Waker::wake);
    }
}

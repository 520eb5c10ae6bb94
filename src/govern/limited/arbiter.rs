//! Acting on the rule: asking reclaimers, choosing futures, and judging one that is polled.
//!
//! A choice is no sentence. The future is woken, and judged again when it is polled.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::ledger::{Entry, Fate, Ledger, Wait, is_passed};
use super::rule::Reading;
use crate::background::patiently;
use crate::front::scope::as_reader;
use crate::govern::reclaim::{self, Errand, Progress};
use crate::govern::table::{Table, lock};
use crate::govern::tree::Key;
use crate::govern::worker::{LIMITS, RECLAIM};
use crate::tracker::budget::Holder;
use crate::{Limit, Overrun, Tag, heap};

/// How long reclaimers get, a chosen future to be polled, and its tag's memory to go afterwards.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often the thread looks again while a limit over some future stays passed.
const TICK: Duration = Duration::from_millis(50);

pub(super) enum Verdict {
    Go,
    /// It must not be polled until it is woken.
    Pause,
    End(Overrun),
}

struct Arbiter {
    ledger: Ledger,
    /// The limits whose reclaimers are to be asked once the table's lock is open.
    errands: Vec<(Overrun, Errand)>,
    /// A future has ended under a cgroup's limit, which counts the freed pages until they are purged.
    wants_trim: bool,
}

/// Runs `f` on an arbiter that is up to date, and then does what it has left to do outside the lock.
fn with_arbiter<R>(f: impl FnOnce(&mut Arbiter) -> R) -> R {
    static ARBITER: Table<Arbiter> =
        Table::new(Arbiter { ledger: Ledger::new(), errands: Vec::new(), wants_trim: false });
    let (result, wakers, errands) = ARBITER.with(|arbiter| {
        arbiter.ledger.catch_up();
        let result = f(arbiter);
        (result, std::mem::take(&mut arbiter.ledger.wakers), std::mem::take(&mut arbiter.errands))
    });
    errands.into_iter().for_each(|(limit, errand)| reclaim::send(Holder::behind(&limit), errand));
    wakers.into_iter().for_each(Waker::wake);
    result
}

/// The tag whose future is being polled, and which needs no waking.
#[derive(Clone, Copy)]
struct Polled {
    key: Key,
    /// The limit for which it had been chosen, whose reclaimers have had their turn.
    chosen_by: Option<Key>,
}

impl Arbiter {
    /// Chooses all that must end for the limit of the branch `key`. Returns the overrun if it did.
    fn review(&mut self, key: Key, polled: Option<Polled>) -> Option<Overrun> {
        // The figure is read on both sides of the shares, which add up to something in between.
        let before = self.ledger.tree.watched(key).charged();
        self.ledger.catch_up();
        let tree = &self.ledger.tree;
        let holder = tree.has(key).then(|| tree.watched(key).holder())??;
        let (limit, after) = (holder.limit(Limit::Hard), holder.charged());
        let mut reading = Reading { limit, least: before.min(after), most: before.max(after) };

        // Gauges lag, so they alone end no future. A culprit's handle keeps the holder open.
        let exact = self.culprit(key, reading).map(|_| holder.exactly_charged());
        let figure = exact.unwrap_or(after);
        reading.least = reading.least.min(figure);
        let is_appeal = polled.is_some_and(|it| it.chosen_by == Some(key));
        if self.culprit(key, reading).is_some() && !is_appeal && self.waits(key, holder) {
            self.ledger.stirred.insert(self.ledger.tree.inner_first(key));
            return None;
        }
        self.end_wait(key);

        let mut overrun = None;
        while let Some(culprit) = self.culprit(key, reading) {
            overrun.get_or_insert_with(|| holder.overrun(Limit::Hard, figure));
            self.ledger
                .set_fate(culprit, Fate::Chosen { by: key, until: Instant::now() + PATIENCE });
            if polled.is_none_or(|it| it.key != culprit) {
                let newest = self.ledger.tree[culprit].futures.values().next_back();
                self.ledger.wakers.extend(newest.and_then(|entry| entry.summon()));
            }
        }
        let shares = &mut self.ledger.tree[key].shares;
        shares.count_growth(shares.is_passed(reading));
        overrun
    }

    /// Reviews each limit at or above `tag` that is passed, nearest first. Returns the overrun of the
    /// first that chooses the polled tag.
    fn review_upwards(&mut self, tag: &Tag, polled: Option<Polled>) -> Option<Overrun> {
        Holder::of(tag).lineage().filter(|holder| is_passed(*holder)).find_map(|holder| {
            let overrun = self.review(self.ledger.tree.find(holder)?, polled)?;
            matches!(self.ledger.tree[polled?.key].fate, Fate::Chosen { .. }).then_some(overrun)
        })
    }

    fn culprit(&self, key: Key, reading: Reading) -> Option<Key> {
        let stake = &self.ledger.tree[key];
        // A future answers for all that is under a limit of its own.
        let is_own = stake.fate == Fate::Running && reading.least > reading.limit;
        if is_own { Some(key) } else { stake.shares.culprit(reading) }
    }

    /// Whether the reclaimers under a limit are still at work. The first call sets them to it.
    fn waits(&mut self, key: Key, holder: Holder<'_>) -> bool {
        let stake = &mut self.ledger.tree[key];
        // Only the one thread is sure to end a wait, and only the other calls reclaimers.
        let is_served = reclaim::is_any_under(holder) && LIMITS.is_alive() && RECLAIM.is_alive();
        // Tasks cannot be paused. Once they have added the whole limit, no cache can make up for it.
        if !is_served || stake.shares.added() >= holder.limit(Limit::Hard) {
            return false;
        }
        stake.shares.count_growth(true);
        let now = Instant::now();
        match stake.wait.as_ref().map(|wait| (wait.errand.progress(), wait.until)) {
            Some((Progress::UnderWay, until)) => return now < until,
            Some((Progress::Exhausted, _)) => return false,
            Some((Progress::Done, _)) | None => {}
        }
        let (errand, paused) = (Errand::default(), stake.wait.take().map(|wait| wait.paused));
        self.errands.push((holder.overrun(Limit::Hard, 0), errand.clone()));
        stake.wait =
            Some(Wait { errand, until: now + PATIENCE, paused: paused.unwrap_or_default() });
        true
    }

    fn end_wait(&mut self, key: Key) {
        let Ledger { tree, wakers, .. } = &mut self.ledger;
        for (key, serial) in tree[key].wait.take().into_iter().flat_map(|wait| wait.paused) {
            wakers
                .extend(tree.has(key).then(|| tree[key].futures.get(&serial)?.summon()).flatten());
        }
    }

    fn judge(&mut self, key: Key, entry: &Entry) -> Verdict {
        entry.is_summoned.store(false, Relaxed);
        let chosen_by = match self.ledger.tree[key].fate {
            // What another future of this tag frees may be enough.
            Fate::Ending { .. } => return Verdict::Go,
            Fate::Chosen { by, .. } => Some(by),
            _ => None,
        };
        self.ledger.set_fate(key, Fate::Running);
        if let Some(overrun) = self.review_upwards(&entry.tag, Some(Polled { key, chosen_by })) {
            let until = Instant::now() + PATIENCE;
            self.ledger.set_fate(key, Fate::Ending { serial: entry.serial, until });
            return Verdict::End(overrun);
        }
        let tree = &mut self.ledger.tree;
        let share = tree[key].share;
        for holder in Holder::of(&entry.tag).lineage() {
            if let Some(stake) = tree.find(holder).map(|above| &mut tree[above])
                && let Some(wait) = &mut stake.wait
                && stake.shares.has_overdrawn(key, share, holder.limit(Limit::Hard))
            {
                wait.paused.insert((key, entry.serial));
                return Verdict::Pause;
            }
        }
        Verdict::Go
    }

    fn join(&mut self, entry: &Arc<Entry>) -> Key {
        let key = self.ledger.tree.add(Holder::of(&entry.tag));
        let stake = &mut self.ledger.tree[key];
        stake.futures.insert(entry.serial, Arc::clone(entry));
        if matches!(stake.fate, Fate::None | Fate::Lingering { .. }) {
            self.ledger.set_fate(key, Fate::Running);
        }
        key
    }

    fn leave(&mut self, key: Key, entry: &Entry) {
        let stake = &mut self.ledger.tree[key];
        stake.futures.remove(&entry.serial);
        let was_chosen = match stake.fate {
            Fate::Ending { serial, .. } if serial != entry.serial && !stake.futures.is_empty() => {
                return;
            }
            fate => fate != Fate::Running,
        };
        let fate = match stake.futures.is_empty() {
            // What a future that still runs holds is not on its way out.
            false => Fate::Running,
            true if was_chosen => Fate::Lingering { until: Instant::now() + PATIENCE },
            true => Fate::None,
        };
        self.ledger.set_fate(key, fate);
        if was_chosen {
            if Holder::of(&entry.tag).lineage().any(Holder::follows_cgroup) {
                self.wants_trim = true;
                LIMITS.call();
            }
            self.review_upwards(&entry.tag, None);
        }
    }
}

/// The thread's step: it acts for futures that are parked while something else passes their limits.
fn patrol() -> Option<Duration> {
    let (is_passed, wants_trim) = with_arbiter(|arbiter| {
        for (_, key) in std::mem::take(&mut arbiter.ledger.stirred) {
            if arbiter.ledger.tree.has(key) {
                arbiter.review(key, None);
            }
        }
        let is_passed = arbiter.ledger.is_any_passed() || !arbiter.ledger.stirred.is_empty();
        (is_passed, std::mem::take(&mut arbiter.wants_trim))
    });
    if wants_trim {
        patiently(heap::trim);
    }
    is_passed.then_some(TICK)
}

/// A limited future's place among the others, until it is dropped.
pub(super) struct Member {
    entry: Arc<Entry>,
    key: Key,
}

impl Member {
    pub(super) fn join(tag: &Tag) -> Member {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        // Without the thread, polls still enforce the limits, and the next future tries again.
        let _ = LIMITS.start(patrol);
        let (serial, is_summoned) = (SERIALS.fetch_add(1, Relaxed), AtomicBool::new(false));
        let entry = Entry { serial, tag: tag.clone(), waker: Mutex::new(None), is_summoned };
        let entry = as_reader(|| Arc::new(entry));
        Member { key: with_arbiter(|arbiter| arbiter.join(&entry)), entry }
    }

    pub(super) fn tag(&self) -> &Tag {
        &self.entry.tag
    }

    /// A [`verdict`](Member::verdict) must follow.
    pub(super) fn set_waker(&self, waker: &Waker) {
        let mut known = lock(&self.entry.waker);
        if !known.as_ref().is_some_and(|known| known.will_wake(waker)) {
            *known = Some(waker.clone());
        }
    }

    /// It takes no lock while no limit seems to be passed.
    pub(super) fn verdict(&self) -> Verdict {
        let is_any_passed = || Holder::of(self.tag()).lineage().any(is_passed);
        if !self.entry.is_summoned.load(Relaxed) && !is_any_passed() {
            return Verdict::Go;
        }
        with_arbiter(|arbiter| arbiter.judge(self.key, &self.entry))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        with_arbiter(|arbiter| arbiter.leave(self.key, &self.entry));
    }
}

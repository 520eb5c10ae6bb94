//! The registered reclaimers, and calling them until a figure is low enough.

use crate::Tag;
use crate::front::scope::as_reader;
use crate::heap;
use crate::readers::govern::table::{Table, lock};
use crate::tracker::budget::Holder;
use crate::tracker::tags::WeakTag;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

type Reclaim = Box<dyn FnMut(u64) + Send>;

/// Its atomics guard no data, so their accesses are relaxed.
pub(super) struct Entry {
    key: Key,
    /// It is locked for each call.
    reclaim: Mutex<Reclaim>,
    pub tag: Tag,
    /// The fork generation in which it was last locked. A holder in an earlier one never lets go.
    locked_in: AtomicU64,
    is_retired: AtomicBool,
}

/// Tells a reclaimer from all others that there ever were.
pub(super) type Key = u64;

/// Only the handle and a call own an entry, so no closure is dropped under the table's lock.
static ROSTER: Table<BTreeMap<Key, (Tag, Weak<Entry>)>> = Table::new(BTreeMap::new());

thread_local!(static IS_RECLAIMING: Cell<bool> = const { Cell::new(false) });

impl Entry {
    pub(super) fn register(tag: &Tag, reclaim: impl FnMut(u64) + Send + 'static) -> Arc<Entry> {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        ROSTER.with(|roster| {
            let entry = Arc::new(Entry {
                key: KEYS.fetch_add(1, Relaxed),
                reclaim: Mutex::new(Box::new(reclaim)),
                tag: tag.clone(),
                locked_in: AtomicU64::new(heap::generation()),
                is_retired: AtomicBool::new(false),
            });
            roster.insert(entry.key, (tag.clone(), Arc::downgrade(&entry)));
            entry
        })
    }

    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        ROSTER.with(|roster| roster.remove(&self.key));
    }

    /// Waits for a call on another thread, unless that might never end: two reclaimers could wait for
    /// each other, or one for itself.
    fn turn(&self) -> Option<MutexGuard<'_, Reclaim>> {
        let may_wait = !IS_RECLAIMING.get() && self.locked_in.load(Relaxed) == heap::generation();
        let turn = if may_wait { lock(&self.reclaim) } else { self.reclaim.try_lock().ok()? };
        self.locked_in.store(heap::generation(), Relaxed);
        Some(turn)
    }

    /// Returns how many bytes fewer the tag holds afterwards.
    fn call(&self, reclaim: &mut Reclaim, bytes: u64) -> u64 {
        let before = Holder::of(&self.tag).exactly_charged();
        if self.is_retired.load(Relaxed) {
            return 0;
        }
        // The limit is passed just now, and the reclaimer may need memory in order to free some.
        let (was_fallible, was_reclaiming) =
            (heap::set_fallible(false), IS_RECLAIMING.replace(true));
        let outcome = catch_unwind(AssertUnwindSafe(|| self.tag.scope(|| reclaim(bytes))));
        heap::set_fallible(was_fallible);
        IS_RECLAIMING.set(was_reclaiming);
        // A panic has been printed, and its message would count as the tag's.
        drop(outcome);
        before.saturating_sub(Holder::of(&self.tag).exactly_charged())
    }
}

/// The reclaimers whose tags `picks` accepts. It keeps none of those open.
pub(super) fn list(picks: impl Fn(&Tag) -> bool) -> Vec<(Key, WeakTag)> {
    ROSTER.with(|roster| {
        let picked = roster.iter().filter(|(_, (tag, _))| picks(tag));
        picked.map(|(key, (tag, _))| (*key, WeakTag::new(tag))).collect()
    })
}

/// What a caller of [`round`] wants.
pub(super) trait Demand {
    /// How many bytes are still to be freed.
    fn excess(&self) -> u64;

    fn may_call(&self, _: Key) -> bool {
        true
    }

    fn note(&mut self, _: Key, _has_freed: bool) {}
}

/// Calls each reclaimer under `holder` once, largest first, until nothing is left of the demand.
/// Returns whether any freed something, in which case the caller runs another round.
pub(super) fn round(holder: Holder<'_>, demand: &mut impl Demand) -> bool {
    let mut entries: Vec<_> = ROSTER.with(|roster| {
        let under =
            roster.iter().filter(|(key, it)| holder.contains(&it.0) && demand.may_call(**key));
        under.map(|(_, (tag, entry))| (Holder::of(tag).charged(), entry.clone())).collect()
    });
    as_reader(|| entries.sort_by_key(|(held, _)| Reverse(*held)));
    let mut has_any_freed = false;
    // The excess costs a census, so it is kept for as long as the gauges stand still.
    let mut known: Option<(u64, u64)> = None;
    for entry in entries.iter().filter_map(|(_, entry)| entry.upgrade()) {
        let Some(mut reclaim) = entry.turn() else { continue };
        let gauge = holder.charged();
        let excess = known.filter(|it| it.0 == gauge).map_or_else(|| demand.excess(), |it| it.1);
        if excess == 0 {
            break;
        }
        let freed = entry.call(&mut reclaim, excess);
        let has_freed = freed > 0;
        demand.note(entry.key, has_freed);
        has_any_freed |= has_freed;
        // Any excess after this is new, so it is for the next round, which starts at the largest.
        if freed >= excess {
            break;
        }
        known = (!has_freed).then_some((gauge, excess));
    }
    has_any_freed
}

//! Taking from heaps what they no longer use, a bounded batch at a time.
//!
//! One rule serves parked threads, busy ones and those that have ended. A span that has kept its role
//! for three epochs moves on: a current one becomes partial, and a partial one is abandoned to the
//! commons, where its free pages are purged. A trim does the same without waiting.

use super::commons;
use super::proof::{Held, Locked, MyHeap};
use super::{Heap, offers};
use crate::heap::spans::{Role, Span};
use crate::os::Solo;

/// A span keeps its role for this many epochs, and an idle heap its accounts.
const LIFETIME: u8 = 3;
/// One step moves at most this many spans or accounts.
const BATCH: usize = 32;
/// It also ends once it has walked over this many blocks.
const BATCH_BLOCKS: usize = 2048;

/// The number of the current epoch, wrapping. It is a number on its own.
static EPOCH: Solo<u8> = Solo::<u8>::new(0);

pub(super) fn epoch() -> u8 {
    EPOCH.get()
}

/// For one thread at a time.
pub(crate) fn end_epochs(epochs: u32) {
    EPOCH.add(epochs.min(LIFETIME.into()) as u8);
}

/// What a sweep takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Expired,
    Everything,
}

impl Reach {
    fn covers(self, since: u8, lifetime: u8) -> bool {
        self == Reach::Everything || epoch().wrapping_sub(since) >= lifetime
    }
}

/// How a step ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    More,
    /// The heap's thread was inside the allocator, or the system has no barrier.
    Refused,
}

/// An upper bound on the steps that it takes to sweep what `heap` has now.
pub(crate) fn steps_for(heap: &'static Heap) -> usize {
    // Each of a heap's 65,536 possible accounts takes a place in a batch, and a span may take two steps.
    2 * Locked::new(heap).span_count() + (1 << 17) / BATCH
}

/// Takes one batch from `heap`. `me` is the calling thread's own heap.
pub(crate) fn step(heap: &'static Heap, me: Option<MyHeap>, reach: Reach) -> Progress {
    let locked = shed_caches(heap);
    let is_over = |span: Span| reach.covers(span.since(), LIFETIME);
    let is_forsaken = locked.idle_since.is_some_and(|since| reach.covers(since, LIFETIME));
    let has = |role| locked.oldest(role).is_some_and(|span| is_forsaken || is_over(span));
    if !(has(Role::Current) || has(Role::Partial) || is_forsaken && has(Role::Full)) {
        if !is_forsaken || heap.directory.is_empty() {
            return Progress::Done;
        }
        heap.directory.dismantle(BATCH);
        return Progress::More;
    }
    let mut held = match me.filter(|me| me.is(heap)) {
        Some(me) => {
            drop(locked);
            me.hold()
        }
        None => match locked.seize() {
            Ok(held) => held,
            Err(_) => return Progress::Refused,
        },
    };
    // Each role gets a share of the step, or a busy thread's current spans would take all the steps.
    let released = release_batch(&mut held, is_over);
    let is_unwanted = |span| is_forsaken || is_over(span);
    let mut moved = abandon_batch(&mut held, Role::Partial, is_unwanted);
    if is_forsaken {
        moved += abandon_batch(&mut held, Role::Full, is_unwanted);
    }
    let is_left = |role| held.oldest(role).is_some_and(is_over);
    // If nothing could be moved for lack of metadata, the next step would do no better.
    let has_more = is_left(Role::Current) || moved > 0 && (is_forsaken || is_left(Role::Partial));
    // The blocks that its bins kept may give their spans another role.
    let has_stirred = held.deliver(me) && (released > 0 || is_forsaken);
    if has_more || has_stirred { Progress::More } else { Progress::Done }
}

/// Gives back the spare spans and the cached runs, which a thread that still cycles soon earns again.
fn shed_caches(heap: &'static Heap) -> Locked {
    let mut locked = Locked::new(heap);
    locked.retire_spares();
    let Some(cache) = locked.cache.take_all() else { return locked };
    drop(locked);
    cache.give_back();
    Locked::new(heap)
}

/// Lets go of the oldest current spans that `is_over` picks, and returns their size.
fn release_batch(held: &mut Held, is_over: impl Fn(Span) -> bool) -> usize {
    let (mut bytes, mut blocks) = (0, 0);
    for _ in 0..BATCH {
        let next = held.oldest(Role::Current).filter(|it| blocks < BATCH_BLOCKS && is_over(*it));
        let Some(span) = next else { break };
        bytes += span.class().span_len();
        blocks += held.empty_bin(span);
        held.demote(span);
        // If it has room, it is due at once, and goes on to be partial.
        held.relist(span, Role::Full);
    }
    bytes
}

/// Abandons the oldest spans in `role` that `is_over` picks, and returns how many.
pub(super) fn abandon_batch(held: &mut Held, role: Role, is_over: impl Fn(Span) -> bool) -> usize {
    if !held.oldest(role).is_some_and(&is_over) {
        return 0;
    }
    let mut commons = Held::commons();
    let mut abandon_next = || {
        let span = held.oldest(role).filter(|span| is_over(*span))?;
        commons::abandon(held, &mut commons, span).then_some(())
    };
    let count = std::iter::from_fn(&mut abandon_next).take(BATCH).count();
    // The purge that follows must wait until both locks are open.
    held.note_given_back(commons.take_given_back());
    count
}

/// Purges the holes of one abandoned span, and says whether there was one.
pub(crate) fn purge_step(reach: Reach) -> bool {
    // A span that has just been abandoned is likely to be adopted.
    commons::purge_next(|span| reach.covers(span.since(), 1))
}

/// How many abandoned spans wait for [`purge_step`].
pub(crate) fn unpurged() -> usize {
    Held::commons().count(Role::Partial)
}

/// Lets go of all the current spans of the calling thread, and returns their size.
pub(crate) fn release_current(me: MyHeap) -> usize {
    let batches = std::iter::from_fn(|| {
        let mut held = me.hold();
        let bytes = release_batch(&mut held, |_| true);
        held.deliver(Some(me));
        Some(bytes)
    });
    drop(shed_caches(me.get()));
    batches.take_while(|bytes| *bytes > 0).sum()
}

/// Marks a heap as one that no thread holds, whose spans can be had at once.
pub(super) fn note_idle(locked: &mut Locked) {
    locked.idle_since = Some(epoch());
    offers::consider(locked);
}

//! Taking from a heap what it no longer uses, in bounded steps.
//!
//! One rule serves parked threads and those that have ended. Once a heap has made no slow call for two
//! epochs, a sweeper publishes its counts, empties its bins, and ends the accounts that are not active.
//! A thread that keeps working is left alone, and empties its own bins now and then.

use super::heap::Heap;
use super::held::{Held, Holder, Sweeper};
use super::mine::MyHeap;
use crate::heap::depots::{Reach, epoch};

const STILL: u32 = 2;
/// One step ends the accounts of up to so many pages of the directory.
const PAGES: usize = 4;

/// How a step ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    More,
    /// The heap's thread was inside the allocator, or the system has no barrier.
    Refused,
}

/// No more steps than this are needed for what a heap has at one time.
pub(crate) const MAX_STEPS: usize = 256 / PAGES + 1;

/// A hint, unless the heap is held.
fn has_accounts_to_end(heap: &Heap) -> bool {
    if !heap.has_thread() {
        return heap.directory.lasting() > 0;
    }
    let active = heap.active().filter(|it| !it.shard.tag().is_transient()).count();
    let dedicated = heap.all_bins().filter(|(_, it)| it.is_some_and(|it| !it.is_active())).count();
    heap.directory.lasting() > active + dedicated
}

/// Takes one step on `heap`. `me` is the calling thread's own.
pub(crate) fn step(
    heap: &'static Heap,
    me: Option<MyHeap>,
    reach: Reach,
    sweeper: &impl Sweeper,
) -> Progress {
    if reach == Reach::Expired && epoch::since(heap.called_in.get()) < STILL {
        return Progress::Done;
    }
    let has_blocks = heap.all_bins().any(|(bins, _)| bins.has_blocks());
    if !has_blocks && heap.active().all(|it| it.shard.error() == 0) && !has_accounts_to_end(heap) {
        return Progress::Done;
    }
    let held = me.filter(|me| me.is(heap)).map(MyHeap::hold).or_else(|| Held::seize(heap, sweeper));
    let Some(held) = held else { return Progress::Refused };
    if has_blocks {
        held.empty_bins();
    }
    if held.holder == Holder::Caretaker {
        held.deactivate_all(None);
        held.end_own_bins_of_all();
    } else {
        held.publish();
    }
    (0..PAGES).for_each(|_| held.directory.prune(|it| !it.is_active() && it.own.get().is_none()));
    if has_accounts_to_end(&held) {
        return Progress::More;
    }
    if held.holder == Holder::Caretaker && held.directory.is_empty() {
        held.end_shared_bins();
    }
    Progress::Done
}

//! Single steps of the heap's upkeep, since a race with the whole of `trim` is too long to explore.
//!
//! It is compiled as a child of `src/heap`, and so sees what that folder keeps to itself.

#![allow(unsafe_code)]

use super::depots::{self, Depot, Reach};
use super::heaps::sweep::{self, Progress};
use super::heaps::{self, MyHeap, Sweeper};
use super::pages::page_map::Place;
use super::pages::{Advising, SLICE, purge};
use super::spans::Content;
use super::threads::thread;
use crate::Tag;
use crate::os::model::{Thread, memory};
use crate::os::{ForkLock, Lock};
use std::ops::Range;

/// The most that a thread leaves unpublished.
pub const MAX_LAG: u64 = crate::tracker::MAX_LAG;

struct Broom;

// SAFETY: there is one, it is under a lock, and no model runs decay or a trim beside it.
unsafe impl Sweeper for Broom {}

/// A heap, as the threads that do not hold it see it.
#[derive(Clone, Copy)]
pub struct Heap(&'static heaps::Heap);

impl Heap {
    /// The heap that `holder` has now.
    pub fn of(holder: Thread) -> Heap {
        Heap(holder.run(mine).get())
    }

    /// Takes one step of a trim, and says whether the heap's thread let it.
    pub fn sweep(self) -> bool {
        static BROOM: Lock<Broom> = Lock::new(Broom);
        sweep::step(self.0, None, Reach::Everything, &*BROOM.lock()) != Progress::Refused
    }
}

/// Numbers the locks that a thread may try while it holds one that comes later in the order.
pub(crate) fn number_if_tried_out_of_order(address: usize) -> Option<usize> {
    let (mut count, mut found) = (0, None);
    let mut visit = |lock: &dyn ForkLock| {
        found = found.or((std::ptr::from_ref(lock).addr() == address).then_some(count));
        count += 1;
    };
    visit(Advising::lock());
    depots::locks(&mut visit);
    found
}

fn mine() -> MyHeap {
    thread().home().expect("the thread has a heap")
}

/// Gives the thread's free blocks back to their spans, and tells a closed tag of its freed blocks.
pub fn flush() {
    mine().empty_bins();
}

/// Settles, as a thread does whose credit is spent.
pub fn settle() {
    mine().settle(thread().current());
}

/// Makes the gauges exact as far as this thread goes.
pub fn publish() {
    mine().publish();
}

/// The bytes that the gauges have for `tag`.
pub fn published(tag: &Tag) -> u64 {
    tag.node().gauges.charged()
}

/// Whether the thread's fast paths reach an account for `tag`, which no sweeper then ends.
pub fn is_at_hand(tag: &Tag) -> bool {
    mine().at_hand(tag.id()).is_some()
}

/// Whether `address` is in a span. It takes no lock.
pub fn is_in_a_span(address: usize) -> bool {
    matches!(Content::at(address), Content::Span(_))
}

/// The addresses of the page map's marks, once there is an arena.
pub fn marks() -> Range<usize> {
    let first = Place::find(memory::SPACE.start).expect("the page map has its leaf").mark();
    let start = std::ptr::from_ref(first).addr();
    start..start + memory::SPACE.len() / SLICE * size_of_val(first)
}

/// The length and the tag of what the heap says is at `address`, as `vm::lookup` asks it.
pub fn holding_at(address: usize) -> Option<(usize, Tag)> {
    super::holding_at(address).map(|it| (it.extent.len(), Tag::of(it.tag)))
}

/// Purges the holes of one span, and says whether there was one to look at.
pub fn purge_holes() -> bool {
    let advising = Advising::begin();
    Depot::all().any(|depot| depot.purge_next(&advising, Reach::Everything))
}

/// Makes the runs that the depots keep idle pages.
pub fn empty_caches() {
    Depot::all().for_each(Depot::empty_cache);
}

/// Gives the system the idle pages, and the arenas that are empty.
pub fn purge_idle_pages() {
    purge::trim();
}

/// Gives the thread as much credit as a busy one has.
pub fn give_credit() {
    thread().may_allocate.grant(MAX_LAG);
    thread().may_free.grant(MAX_LAG);
}

/// Keeps the thread from settling, for a race that is about something else and long enough without.
pub fn give_endless_credit() {
    thread().may_allocate.grant(1 << 40);
    thread().may_free.grant(1 << 40);
}

/// Gives the current account its bins, which are empty, and opens its gate.
pub fn open_gate() {
    mine().open_gate(thread().current());
}

/// Takes the thread's credit away, as if it were spent.
pub fn spend_credit() {
    thread().may_allocate.grant(0);
    thread().may_free.grant(0);
}

/// Runs `work` off the fast paths, as `measure` does where nmt is the global allocator.
pub fn diverted(work: impl FnOnce()) {
    let outer = thread().swap_meter(Some(Default::default()));
    work();
    thread().swap_meter(outer);
}

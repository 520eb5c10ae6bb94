//! The heaps whose spans with room a growing thread may take before it asks for new pages.
//!
//! A heap is offered once it has many such spans, or any while it has no thread. They are taken only
//! if its thread has made no slow call while the others grew by some MiB.

use super::commons::COMMONS;
use super::proof::{Locked, MyHeap};
use super::{Heap, sweep};
use crate::heap::spans::Role;
use crate::os::{ForkLock, Link, Lock};

/// A heap that has a thread is offered with this many partial spans.
const PLENTY: usize = 64;
/// A thread is taken to be asleep if others have needed this many new spans since its last slow call.
const ASLEEP: u32 = 32;

struct Queue {
    last: Option<&'static Heap>,
    /// How often a thread has looked here for lack of a span.
    looks: u32,
}

static QUEUE: Lock<Queue> = Lock::new(Queue { last: None, looks: 0 });
/// Written under `QUEUE`. Without the lock it is a hint.
static FIRST: Link<Heap> = Link::none();

pub(super) fn lock() -> &'static dyn ForkLock {
    &QUEUE
}

impl Queue {
    fn push_front(&mut self, heap: &'static Heap) {
        self.last = self.last.or(Some(heap));
        FIRST.push(heap, |heap| &heap.next_offer);
    }

    fn push_back(&mut self, heap: &'static Heap) {
        heap.next_offer.set(None);
        self.last.replace(heap).map_or(&FIRST, |last| &last.next_offer).set(Some(heap));
    }

    /// Takes out the first heap if its thread is gone or asleep, and otherwise moves it to the back.
    fn pop_sleeper(&mut self) -> Option<&'static Heap> {
        let heap = FIRST.pop(|heap| &heap.next_offer)?;
        self.last = self.last.filter(|_| FIRST.get().is_some());
        self.looks = self.looks.wrapping_add(1);
        if heap.calls_seen.get() != heap.calls.get() {
            self.note_call(heap);
        }
        if heap.seized.get() != 0 || self.looks.wrapping_sub(heap.seen_at.get()) >= ASLEEP {
            return Some(heap);
        }
        self.push_back(heap);
        None
    }

    fn note_call(&self, heap: &Heap) {
        heap.calls_seen.set(heap.calls.get());
        heap.seen_at.set(self.looks);
    }
}

/// Offers the heap if it has enough to give.
#[inline]
pub(super) fn consider(locked: &mut Locked) {
    let (heap, enough) = (locked.heap(), if locked.idle_since.is_some() { 1 } else { PLENTY });
    if !locked.is_offered && locked.count(Role::Partial) >= enough && !std::ptr::eq(heap, &COMMONS)
    {
        locked.is_offered = true;
        let mut queue = QUEUE.lock();
        queue.note_call(heap);
        queue.push_front(heap);
    }
}

#[inline]
pub(super) fn any() -> bool {
    FIRST.get().is_some()
}

/// Looks at one offer, and moves a batch of its spans to the commons if they can be had.
pub(super) fn take_up(me: MyHeap) {
    let Some(heap) = QUEUE.lock().pop_sleeper() else { return };
    let mut locked = Locked::new(heap);
    let is_worth_it = locked.count(Role::Partial) >= PLENTY || heap.seized.get() != 0;
    if is_worth_it && !me.is(heap) {
        locked = match locked.seize() {
            Ok(mut held) => {
                sweep::abandon_batch(&mut held, Role::Partial, |_| true);
                held.into_locked()
            }
            Err(locked) => locked,
        };
    }
    locked.is_offered = false;
    consider(&mut locked);
}

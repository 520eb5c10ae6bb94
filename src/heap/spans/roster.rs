//! Every heap, and those that no thread holds.
//!
//! Heaps are never destroyed, so a thread's exit moves no count, and a span's heap can always be
//! locked. A new thread takes an idle heap whole; a running one takes partial spans from idle heaps.

#![allow(unsafe_code)]

use super::{Account, Class, Heap, Span};
use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{Link, Lock};
use crate::tracker::space;

static ROSTER: Lock<()> = Lock::new(());
/// Written under `ROSTER`, and only ever added to.
static ALL: Link<Heap> = Link::none();
/// Under `ROSTER`.
static IDLE: Link<Heap> = Link::none();
/// One bit for each class of which an idle heap may have a partial span. Only a hint.
static ON_OFFER: AtomicU64 = AtomicU64::new(0);

/// A heap for the calling thread to hold.
pub(crate) fn acquire() -> Option<&'static Heap> {
    let _roster = ROSTER.lock();
    if let Some(heap) = IDLE.pop(|heap| &heap.next_idle) {
        heap.lists.lock().idle = false;
        return Some(heap);
    }
    let heap = &*space::keep(Heap::new())?;
    heap.shared.join(heap);
    ALL.push(heap, |heap| &heap.next);
    Some(heap)
}

/// # Safety
/// The calling thread holds `heap`, and does not use it again.
pub(crate) unsafe fn release(heap: &'static Heap) {
    let _roster = ROSTER.lock();
    heap.lists.lock().idle = true;
    IDLE.push(heap, |heap| &heap.next_idle);
    ON_OFFER.store(u64::MAX, Relaxed);
}

pub(crate) fn all() -> impl Iterator<Item = &'static Heap> {
    ALL.iter(|heap| &heap.next)
}

pub(super) fn advertise(class: Class) {
    if !may_offer(class) {
        ON_OFFER.fetch_or(1 << class.bits(), Relaxed);
    }
}

pub(super) fn may_offer(class: Class) -> bool {
    ON_OFFER.load(Relaxed) >> class.bits() & 1 == 1
}

/// Takes a partial span from an idle heap, as a current one of `heir`.
pub(super) fn find_orphan(heir: &'static Account, class: Class) -> Option<&'static Span> {
    let _roster = ROSTER.lock();
    let idle = || IDLE.iter(|heap| &heap.next_idle);
    let span = idle().find_map(|heap| heap.bequeath(heir, class));
    if span.is_none() {
        ON_OFFER.fetch_and(!(1 << class.bits()), Relaxed);
        if idle().any(|heap| heap.has_partial(class)) {
            advertise(class);
        }
    }
    span
}

pub(crate) fn before_fork() {
    ROSTER.hold_for_fork();
    all().for_each(|heap| heap.lists.hold_for_fork());
}

/// In the child, other threads' heaps stay held for ever, since their bins may be half-updated.
/// Their lists are whole, so blocks can still be freed into them, and empty spans go back.
///
/// # Safety
/// It follows [`before_fork`] on the same thread.
pub(crate) unsafe fn after_fork() {
    // SAFETY: `before_fork` took them all, and no heap was added since.
    unsafe {
        all().for_each(|heap| heap.lists.release_after_fork());
        ROSTER.release_after_fork();
    }
}

//! What the heap and `Region` call. All of it but `start` and `stop` runs inside the allocator.

#![allow(unsafe_code)]

use super::store::{Estimate, StackRef, Store, Tally};
use super::unwind::{MAX_DEPTH, Pc, Unwinder};
use crate::Tag;
use crate::heap::sampling;
use crate::os::{Link, Lock, Solo};
use crate::tracker::observer::{OBSERVER, Observer};
use crate::tracker::tags::registry;

/// It is taken before any lock of the allocator's.
pub(super) static STORE: Lock<Store> = Lock::new(Store::new());
/// Set once, under the store's lock.
static UNWINDER: Link<Unwinder> = Link::none();
/// These two are written under the store's lock, so that they agree with the heap's mean.
static LATEST_MEAN: Solo<usize> = Solo::<usize>::new(0);
static RUNNING: Solo<u8> = Solo::<u8>::new(0);

static HOOKS: Observer =
    Observer { allocated, freed, moved, reserved, released, before_fork, after_fork };

/// Allocates, the first time.
pub(super) fn start(mean: usize) {
    // The observer is set first, so that every later fork waits for the store's lock.
    registry::locked(|_| OBSERVER.set(Some(&HOOKS)));
    // This takes the loader's lock, whose holder may be about to sample and so need the store's.
    // So it must not run under the store's lock.
    let mut fresh = UNWINDER.get().is_none().then(|| Box::new(Unwinder::new()));
    let _store = STORE.lock();
    if UNWINDER.get().is_none() {
        UNWINDER.set(fresh.take().map(|unwinder| &*Box::leak(unwinder)));
    }
    LATEST_MEAN.set(mean);
    RUNNING.set(1);
    sampling::set_mean(mean);
}

pub(in crate::readers::profile) fn stop() {
    if latest_mean().is_some() {
        let _store = STORE.lock();
        RUNNING.set(0);
        sampling::set_mean(0);
    }
}

/// `None` until the first start, before which the lock must not be taken: a fork would not wait.
pub(super) fn latest_mean() -> Option<usize> {
    Some(LATEST_MEAN.get()).filter(|&mean| mean != 0)
}

/// Walks the stack, and only then takes the lock, to store it and to call `record`.
#[inline(always)]
fn with_stack(record: impl FnOnce(&mut Store, StackRef)) {
    let Some(unwinder) = UNWINDER.get() else { return };
    let mut buffer = [Pc::default(); MAX_DEPTH];
    let frames = unwinder.trace(&mut buffer);
    let mut store = STORE.lock();
    for pc in frames.iter_mut().filter(|pc| !unwinder.is_lasting(**pc)) {
        *pc = store.stacks.name_generated(*pc).unwrap_or(*pc);
    }
    let stack = store.stacks.intern(frames);
    record(&mut store, stack);
}

fn allocated(address: usize, size: usize, tag: &Tag, mean: usize) {
    let (node, weight) = (tag.node(), Estimate::of_sample(size, mean));
    let lasting = node.lineage().find(|node| !node.id().is_transient()).unwrap_or(node);
    with_stack(|store, stack| {
        store.add_block(address, Tally { stack, tag: node.id(), weight }, lasting.id());
    });
}

fn freed(address: usize) {
    STORE.lock().remove_block(address);
}

fn moved(from: usize, to: usize) {
    STORE.lock().move_block(from, to);
}

fn reserved(start: usize, len: usize) {
    if RUNNING.get() != 0 {
        with_stack(|store, stack| store.regions.add(start, len, stack));
    }
}

fn released(start: usize, len: usize) {
    STORE.lock().regions.remove(start, len);
}

fn before_fork() {
    STORE.hold_for_fork();
}

fn after_fork(_in_child: bool) {
    // SAFETY: the heap calls this only after `before_fork`, on the same thread.
    unsafe { STORE.release_after_fork() };
}

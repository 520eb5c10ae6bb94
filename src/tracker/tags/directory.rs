//! From an id to the open tag that it counts for.
//!
//! A transient id has a [`Slot`]. When the tag closes, the slot stays behind as a forwarding record
//! that names the parent and weighs what still carries the id. Each later change adjusts the weight
//! and goes on to the parent. At zero the id is free again, so no block ever finds a stranger there.

#![allow(unsafe_code)]

use super::{Node, TagId, builtin};
use crate::os::{Link, Lock, Solo};
use crate::tracker::{Counts, gauges, space};
use crossbeam_utils::CachePadded;

const SLOTS_PER_PAGE: usize = 1 << 10;
const PAGES: usize = 1 << 17;

/// Written under the stripe of its id.
struct Slot {
    /// While the tag is open.
    node: Link<Node>,
    /// The parent's id, or `NONE` while the slot is free.
    parent: Solo<u32>,
    /// While it is free, under `FREE`'s lock: the next free id.
    next_free: Solo<u32>,
    /// After the close: [`Counts::weight`].
    weight: Solo<u64>,
}

struct FreeIds {
    first: u32,
    /// How many transient ids were ever handed out.
    used: u32,
}

static LASTING: [Link<Node>; TagId::FIRST_TRANSIENT as usize] = [const { Link::none() }; 1 << 16];
static SLOTS: [Link<[Slot; SLOTS_PER_PAGE]>; PAGES] = [const { Link::none() }; PAGES];
static FREE: Lock<FreeIds> = Lock::new(FreeIds { first: 0, used: 0 });
static STRIPES: [CachePadded<Lock<()>>; 32] = [const { CachePadded::new(Lock::new(())) }; 32];

/// The lock over a tag's slot, settled figures and list of shards. Never hold two.
pub(crate) fn stripe(id: TagId) -> &'static Lock<()> {
    &STRIPES[id.bits() as usize % STRIPES.len()]
}

fn slot(id: TagId) -> Option<&'static Slot> {
    let index = id.bits().checked_sub(TagId::FIRST_TRANSIENT)? as usize;
    Some(&SLOTS.get(index / SLOTS_PER_PAGE)?.get()?[index % SLOTS_PER_PAGE])
}

/// The node of a tag that is lasting, or that the caller keeps open.
#[inline]
pub(super) fn node(id: TagId) -> &'static Node {
    let index = id.bits() as usize;
    let found = match (builtin::ALL.get(index), LASTING.get(index)) {
        (Some(node), _) => Some(*node),
        (_, Some(link)) => link.get(),
        _ => slot(id).and_then(|slot| slot.node.get()),
    };
    found.unwrap_or(&builtin::UNTAGGED)
}

/// Adds `change` to the figures of the open tag that `id` counts for, and publishes it.
///
/// The caller keeps the tag open, or has something that carries `id`.
pub(crate) fn apply(mut id: TagId, change: &Counts) {
    let add = |node: &'static Node| {
        node.settled.add(change);
        gauges::publish(node, change.into());
    };
    while let Some(slot) = slot(id) {
        let guard = stripe(id).lock();
        if let Some(node) = slot.node.get() {
            return add(node);
        }
        let parent = TagId::from_bits(slot.parent.get());
        slot.weight.add(change.weight());
        let spent = slot.weight.get() == 0;
        drop(guard);
        if spent {
            recycle(id, slot);
        }
        id = parent;
    }
    let _stripe = stripe(id).lock();
    add(node(id));
}

/// Runs `f` on the tag that `id` counts for, which cannot close meanwhile. It may hold a stripe.
pub(crate) fn with_node<R>(mut id: TagId, f: impl FnOnce(&'static Node) -> R) -> R {
    while let Some(slot) = slot(id) {
        let _stripe = stripe(id).lock();
        match slot.node.get() {
            Some(node) => return f(node),
            None => id = TagId::from_bits(slot.parent.get()),
        }
    }
    // Only a reader that looked at a block as it was freed can come to a free slot.
    f(if id == TagId::NONE { &builtin::UNTAGGED } else { node(id) })
}

pub(super) fn add_lasting(node: &'static Node) {
    LASTING[node.id().bits() as usize].set(Some(node));
}

/// Gives `node` a transient id. The caller holds the registry's lock.
pub(super) fn open(node: &'static Node, parent: TagId) -> Option<()> {
    let id = take_id()?;
    let slot = slot(id)?;
    node.id.set(id.bits());
    let _stripe = stripe(id).lock();
    slot.parent.set(parent.bits());
    slot.node.set(Some(node));
    Some(())
}

fn take_id() -> Option<TagId> {
    let used = {
        let mut free = FREE.lock();
        let id = TagId::from_bits(free.first);
        if let Some(slot) = slot(id) {
            free.first = slot.next_free.get();
            return Some(id);
        }
        free.used
    };
    let page = SLOTS.get(used as usize / SLOTS_PER_PAGE)?;
    if page.get().is_none() {
        // SAFETY: a slot is null links and integers, for which zeroes are valid.
        page.set(Some(unsafe { space::zeroed() }?));
    }
    FREE.lock().used += 1;
    Some(TagId::from_bits(TagId::FIRST_TRANSIENT + used))
}

/// Moves the figures of a tag without references to `parent`, and leaves a forwarding record.
///
/// The caller holds the registry's lock, so no reader sees the figures in neither place.
pub(super) fn close(node: &Node, parent: &Node) {
    let id = node.id();
    let Some(slot) = slot(id) else { return };
    let figures = {
        let _stripe = stripe(id).lock();
        let figures = node.settled.get();
        node.settled.add(&-figures);
        slot.weight.set(figures.weight());
        slot.node.set(None);
        figures
    };
    if figures.weight() == 0 {
        recycle(id, slot);
    }
    let _stripe = stripe(parent.id()).lock();
    parent.settled.add(&figures);
}

fn recycle(id: TagId, slot: &Slot) {
    slot.parent.set(TagId::NONE.bits());
    let mut free = FREE.lock();
    slot.next_free.set(free.first);
    free.first = id.bits();
}

pub(crate) fn before_fork() {
    STRIPES.iter().for_each(|stripe| stripe.hold_for_fork());
    FREE.hold_for_fork();
    space::slab::before_fork();
}

/// # Safety
/// It follows [`before_fork`] on the same thread.
pub(crate) unsafe fn after_fork() {
    // SAFETY: `before_fork` took them all.
    unsafe {
        space::slab::after_fork();
        FREE.release_after_fork();
        STRIPES.iter().for_each(|stripe| stripe.release_after_fork());
    }
}

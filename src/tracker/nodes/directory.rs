//! From an id to the open tag that it counts for.
//!
//! Blocks can outlive their transient tag, and still carry its id. So each such id has a *slot*,
//! which stays after the tag has closed and *forwards* to its parent or heir. The slot keeps a
//! *weight*: how much still carries the id. Each free that passes through lowers it, and only at zero
//! is the id used again. So a block is never counted for an unrelated tag.

use nmt_model::figures::Counts;
use nmt_model::figures::TagId;

use super::builtin;
use super::node::Node;
use super::slots::{FREE, slot};
use super::stripe::{self, LockedNode};
use crate::os::Link;
use crate::tracker::cells::Branch;

/// The program's lasting tags by id. It is written under the registry's lock.
static LASTING: Branch<Branch<Node>> = Branch::new();

/// The node of a tag that is lasting or open. For any other id it is that of `untagged`.
#[inline]
pub(in crate::tracker) fn node(id: TagId) -> &'static Node {
    let index = id.bits() as usize;
    let found = match builtin::ALL.get(index) {
        Some(node) => Some(*node),
        None if id.is_transient() => slot(id).and_then(|slot| slot.node.get()),
        None => LASTING.get(index >> 8).and_then(|branch| branch.get(index)),
    };
    found.unwrap_or(&builtin::UNTAGGED)
}

/// Locks the open tag that `id` counts for, after adding `weight` to each forwarding record on the
/// way there. The tag is open, or something that is being counted carries `id`.
#[inline]
pub(in crate::tracker) fn forward(id: TagId, weight: u64) -> LockedNode {
    follow(id, weight).unwrap_or_else(|lasting| node(lasting).lock())
}

/// Like [`forward`], but if it ends at a lasting tag, it returns that tag's id and locks nothing.
#[inline]
fn follow(mut id: TagId, weight: u64) -> Result<LockedNode, TagId> {
    while let Some(slot) = slot(id) {
        let stripe = stripe::lock(id);
        if let Some(node) = slot.node.get() {
            return Ok(LockedNode { node, stripe });
        }
        let parent = TagId::from_bits(slot.parent.get());
        slot.weight.add(weight);
        let is_spent = slot.weight.get() == 0;
        drop(stripe);
        if is_spent {
            slot.parent.set(TagId::NONE.bits());
            FREE.lock().give_back(id);
        }
        id = parent;
    }
    Err(id)
}

/// The lasting tag that a block with `id` counts for from now on, unless that is an open transient one.
///
/// The block's free may then be counted there directly, provided that [`release_id`] follows later.
pub(crate) fn lasting_heir(id: TagId) -> Option<TagId> {
    follow(id, 0).err()
}

/// Lowers the weight of each slot from `id` to its [`lasting_heir`], for frees that were counted
/// there.
pub(crate) fn release_id(id: TagId, weight: u64) {
    let _ = follow(id, weight.wrapping_neg());
}

/// Runs `f` on the tag that `id` counts for, which cannot close meanwhile. It may hold a stripe.
#[inline]
pub(crate) fn with_node<R>(mut id: TagId, f: impl FnOnce(&'static Node) -> R) -> R {
    let (node, _stripe) = loop {
        let Some(slot) = slot(id) else {
            // Only a reader that looked at a block as it was freed can come to a free slot.
            break (if id == TagId::NONE { &builtin::UNTAGGED } else { node(id) }, None);
        };
        let guard = stripe::lock(id);
        match slot.node.get() {
            Some(node) => break (node, Some(guard)),
            None => id = TagId::from_bits(slot.parent.get()),
        }
    };
    f(node)
}

/// The empty place for the node of the lasting tag `id`. It may need a branch from `make`.
pub(in crate::tracker) fn place_of_lasting(
    id: TagId,
    make: impl FnOnce() -> Option<&'static Branch<Node>>,
) -> Option<&'static Link<Node>> {
    let index = id.bits() as usize;
    Some(LASTING.get_or_make(index >> 8, make)?.link(index))
}

/// Points the slot of a new transient tag's id at its node.
pub(in crate::tracker) fn open(node: &'static Node, parent: &Node) {
    let Some(slot) = slot(node.id()) else { return };
    let _locked = node.lock();
    slot.parent.set(parent.id().bits());
    slot.node.set(Some(node));
}

/// Takes the figures out of a tag that has no references. If they weigh anything, a forwarding
/// record stays. Otherwise the id is the caller's, to use again or to give back.
pub(in crate::tracker) fn close(node: &'static Node) -> Counts {
    let Some(slot) = slot(node.id()) else { return Counts::ZERO };
    let mut locked = node.lock();
    let counts = node.unsharded.get();
    locked.add(&-counts);
    slot.weight.set(counts.weight());
    slot.node.set(None);
    if counts.weight() == 0 {
        slot.parent.set(TagId::NONE.bits());
    } else if let Some(heir) = node.heir.get() {
        slot.parent.set(heir.id().bits());
    }
    counts
}

crate::tracker::cells::layout! {
    .with_address(Key::LastingTags, &raw const LASTING, 0)
    .with(Key::BranchLinks, size_of::<Branch<Node>>() / size_of::<Link<Node>>())
}

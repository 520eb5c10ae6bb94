//! Naming the tag that gets a transient tag's survivors.
//!
//! An open tag keeps its parent and its heir open, so those links must form no circle. A block is freed
//! through the forwarding record of each tag that it has outlived, so their chains must stay short.

use super::Tag;
use super::registry;
use crate::tracker::nodes::Node;

/// The most hand-overs into transient tags that may follow one another.
const MAX_HANDOVERS: u8 = 64;

/// Why a tag cannot have this heir.
pub(in crate::tracker) enum Obstacle {
    Lasting,
    Inside,
    Loop,
    TooLong,
}

/// Makes `heir` the heir of `node`, in place of any earlier one. The caller keeps both open.
pub(in crate::tracker) fn appoint(
    node: &'static Node,
    heir: &'static Node,
) -> Result<(), Obstacle> {
    if !node.id().is_transient() {
        return Err(Obstacle::Lasting);
    }
    if node.contains(heir) {
        return Err(Obstacle::Inside);
    }
    let earlier = registry::locked(|_| {
        if heir.id().is_transient() {
            let onward = handovers_from(heir, node);
            forget_notes(heir);
            let inward = node.handovers.get() + 1;
            if inward + onward.ok_or(Obstacle::Loop)? > MAX_HANDOVERS {
                return Err(Obstacle::TooLong);
            }
            lengthen(heir, inward);
            heir.retain();
        }
        let earlier = node.heir.get();
        node.heir.set(Some(heir));
        Ok(earlier)
    })?;
    drop(earlier.map(Tag::adopt));
    Ok(())
}

/// The transient tags that `node` keeps open, each with the hand-overs that the step to it adds.
fn kept_open(node: &Node) -> impl Iterator<Item = (&'static Node, u8)> {
    let links = [(node.parent.get(), 0), (node.heir.get(), 1)].into_iter();
    links.filter_map(|(next, step)| Some((next.filter(|it| it.id().is_transient())?, step)))
}

/// The length of the longest chain of hand-overs from `node` on, or `None` if one leads to `giver`.
/// Each node's scratch word keeps its length plus one, so that none is searched twice.
fn handovers_from(node: &'static Node, giver: &Node) -> Option<u8> {
    if node.is(giver) {
        return None;
    }
    if node.scratch.get() == 0 {
        node.scratch.set(1);
        for (next, step) in kept_open(node) {
            let note = u64::from(handovers_from(next, giver)? + step) + 1;
            node.scratch.set(node.scratch.get().max(note));
        }
    }
    Some(node.scratch.get() as u8 - 1)
}

fn forget_notes(node: &Node) {
    if node.scratch.get() != 0 {
        node.scratch.set(0);
        kept_open(node).for_each(|(next, _)| forget_notes(next));
    }
}

/// Records that a chain of `handovers` leads into `node`, and so on into all that it keeps open.
fn lengthen(node: &Node, handovers: u8) {
    if node.handovers.get() < handovers {
        node.handovers.set(handovers);
        kept_open(node).for_each(|(next, step)| lengthen(next, handovers + step));
    }
}

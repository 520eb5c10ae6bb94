//! The tags that exist from the start, and need no metadata.

use super::{Node, TagId};
use crate::os::Link;

/// The root of the tree. It is no tag.
pub(crate) static PROCESS: Node = Node::new(TagId::NONE, 0, Link::none());
pub(crate) static UNTAGGED: Node = Node::new(TagId::UNTAGGED, 1, Link::to(&PROCESS));
/// Static tags for which there was no room.
pub(crate) static OVERFLOW: Node = Node::new(TagId::OVERFLOW, 2, Link::to(&UNTAGGED));
pub(crate) static NMT: Node = Node::new(TagId::NMT, 1, Link::to(&PROCESS));
/// What the arenas hold and no tag has borrowed.
pub(crate) static HEAP: Node = Node::new(TagId::HEAP, 2, Link::to(&NMT));
pub(crate) static METADATA: Node = Node::new(TagId::METADATA, 2, Link::to(&NMT));
/// What reports, subscriptions, samplers and profiles allocate.
pub(crate) static READERS: Node = Node::new(TagId::READERS, 2, Link::to(&NMT));

/// By id.
pub(super) static ALL: [&Node; TagId::FIRST_USER as usize] =
    [&PROCESS, &UNTAGGED, &OVERFLOW, &NMT, &HEAP, &METADATA, &READERS];

/// By id, each with the NUL that probes need.
const NAMES: [&str; TagId::FIRST_USER as usize] = [
    "\0",
    "untagged\0",
    "untagged/overflow\0",
    "nmt\0",
    "nmt/heap\0",
    "nmt/metadata\0",
    "nmt/readers\0",
];

pub(super) fn name(id: TagId) -> &'static str {
    let name = NAMES.get(id.bits() as usize).unwrap_or(&NAMES[0]);
    &name[..name.len() - 1]
}

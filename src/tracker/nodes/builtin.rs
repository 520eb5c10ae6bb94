//! The tags that exist from the start, and need no metadata.

use super::id::TagId;
use super::node::Node;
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
pub(in crate::tracker) static ALL: [&Node; TagId::FIRST_USER as usize] =
    [&PROCESS, &UNTAGGED, &OVERFLOW, &NMT, &HEAP, &METADATA, &READERS];

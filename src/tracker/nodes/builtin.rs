//! The tags that exist from the start, and need no metadata.

use nmt_model::figures::TagId;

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

crate::tracker::cells::layout! {
    .with_address(Key::Process, &raw const PROCESS, 0)
    .with_address(Key::Untagged, &raw const UNTAGGED, 0)
    .with_address(Key::Overflow, &raw const OVERFLOW, 0)
    .with_address(Key::Nmt, &raw const NMT, 0)
    .with_address(Key::Heap, &raw const HEAP, 0)
    .with_address(Key::Metadata, &raw const METADATA, 0)
    .with_address(Key::Readers, &raw const READERS, 0)
    .with(Key::UntaggedId, TagId::UNTAGGED.bits() as usize)
    .with(Key::FirstTransientId, TagId::FIRST_TRANSIENT as usize)
}

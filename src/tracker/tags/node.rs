//! The record of an open tag.

use super::builtin;
use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::{AcqRel, Relaxed};
use crate::os::{Link, Solo};
use crate::tracker::budget::Limits;
use crate::tracker::counts::CountsCell;
use crate::tracker::gauges::Gauges;
use crate::tracker::shard::Shard;
use crate::tracker::space::Text;

/// What blocks, spans and ranges carry to say whose they are.
///
/// Lasting tags have small ids, for ever. A transient tag keeps its id after it has closed, until
/// nothing carries it. The top bit is never used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TagId(u32);

impl TagId {
    pub(crate) const NONE: TagId = TagId(0);
    pub(crate) const UNTAGGED: TagId = TagId(1);
    pub(crate) const OVERFLOW: TagId = TagId(2);
    pub(crate) const NMT: TagId = TagId(3);
    pub(crate) const HEAP: TagId = TagId(4);
    pub(crate) const METADATA: TagId = TagId(5);
    pub(crate) const READERS: TagId = TagId(6);
    pub(crate) const FIRST_USER: u32 = 7;
    pub(crate) const FIRST_TRANSIENT: u32 = 1 << 16;

    #[inline(always)]
    pub(crate) const fn from_bits(bits: u32) -> TagId {
        TagId(bits)
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub(crate) const fn is_transient(self) -> bool {
        self.0 >= TagId::FIRST_TRANSIENT
    }

    /// Whether it is in the `nmt` subtree.
    #[inline]
    pub(crate) const fn is_nmt(self) -> bool {
        self.0 >= TagId::NMT.0 && self.0 < TagId::FIRST_USER
    }
}

/// An open tag, the process, or a *group*: the row that transient tags of one name share.
///
/// Nodes are recycled but never unmapped. Unless a field says otherwise, it is written under the
/// registry's lock, and stays the same while the tag is open.
pub(crate) struct Node {
    /// Any thread.
    pub gauges: Gauges,
    pub limits: Limits,
    pub(super) id: Solo<u32>,
    pub(super) depth: Solo<u8>,
    pub parent: Link<Node>,
    /// For a transient tag.
    pub group: Link<Node>,
    /// The whole name. A transient tag uses its group's.
    pub(super) name: Link<Text>,
    /// Any thread. For a transient tag: handles, attached shards and children. For a group: members.
    pub(super) references: AtomicU64,
    /// Under the tag's stripe: the figures that are in no shard, and the shards.
    pub settled: CountsCell,
    pub shards: Link<Shard>,
    /// The tree, which changes as other tags come and go.
    pub first_child: Link<Node>,
    pub next_sibling: Link<Node>,
    pub(super) previous_sibling: Link<Node>,
    /// The next node in a hash bucket or in the free list.
    pub(super) next: Link<Node>,
    /// Scratch space for the summary of the largest holders. It is zero between summaries.
    pub tally: Solo<u64>,
    /// The hash under which it can be found, or zero.
    pub(super) hash: Solo<u64>,
}

crate::tracker::zeroable!(Node {
    gauges,
    limits,
    id,
    depth,
    parent,
    group,
    name,
    references,
    settled,
    shards,
    first_child,
    next_sibling,
    previous_sibling,
    next,
    tally,
    hash,
});

impl Node {
    pub(super) const fn new(id: TagId, depth: u8, parent: Link<Node>) -> Node {
        Node {
            gauges: Gauges::new(),
            limits: Limits::new(),
            id: Solo::<u32>::new(id.0),
            depth: Solo::<u8>::new(depth),
            parent,
            group: Link::none(),
            name: Link::none(),
            references: AtomicU64::new(0),
            settled: CountsCell::new(),
            shards: Link::none(),
            first_child: Link::none(),
            next_sibling: Link::none(),
            previous_sibling: Link::none(),
            next: Link::none(),
            tally: Solo::<u64>::new(0),
            hash: Solo::<u64>::new(0),
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> TagId {
        TagId(self.id.get())
    }

    #[inline]
    pub(crate) fn is(&self, other: &Node) -> bool {
        std::ptr::eq(self, other)
    }

    /// The whole name, which a NUL follows in memory. Only valid while the tag is open.
    pub(crate) fn name(&self) -> &'static str {
        self.name.get().map_or_else(|| builtin::name(self.id()), Text::as_str)
    }

    /// This node, its parent and so on, up to the process.
    #[inline]
    pub(crate) fn lineage(&'static self) -> impl Iterator<Item = &'static Node> {
        std::iter::successors(Some(self), |node| node.parent.get())
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &'static Node> {
        self.first_child.iter(|node| &node.next_sibling)
    }

    /// Adds a reference to a transient tag of which the caller has one.
    pub(super) fn retain(&self) {
        // The caller's reference already orders this with the close.
        self.references.fetch_add(1, Relaxed);
    }

    /// Adds a reference, unless the last one is gone and the tag is about to close.
    pub(super) fn try_retain(&self) -> bool {
        // The caller's lock (registry or stripe) orders this with the close.
        self.references.fetch_update(Relaxed, Relaxed, |n| (n > 0).then_some(n + 1)).is_ok()
    }

    /// Drops a reference, and says whether it was the last.
    pub(super) fn release(&self) -> bool {
        // `AcqRel` pairs with itself: the thread that closes sees what every holder did.
        self.references.fetch_sub(1, AcqRel) == 1
    }
}

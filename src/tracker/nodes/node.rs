//! The record of an open tag.

use nmt_model::figures::TagId;

use super::counts::CountsCell;
use super::gauges::Gauges;
use super::limits::Limits;
use super::shard_counts::ShardCounts;
use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::os::{Link, Solo};
use crate::tracker::cells::text::Text;
use crate::tracker::cells::{List, Listed, Neighbours, zeroable};

/// An open tag, the process, or a *group*: the row that transient tags of one name share.
///
/// Nodes are recycled but never unmapped. Unless a field says otherwise, it is written under the
/// registry's lock, and stays the same while the tag is open.
pub(crate) struct Node {
    /// Any thread writes these two.
    pub gauges: Gauges,
    pub limits: Limits,
    id: Solo<u32>,
    /// Tells another process whether this is still the transient tag that it saw, since ids and nodes
    /// are reused. It is zero unless the node is that of an open transient tag.
    pub(in crate::tracker) serial: Solo<u32>,
    /// Under the tag's stripe: see [`Node::moving_counts`].
    edits: Solo<u32>,
    depth: Solo<u8>,
    /// One until the program names this lasting tag or one below it. Any thread clears it.
    unused: Solo<u8>,
    /// Under the tag's stripe: each walk over the shards flips it, and copies it to those that it
    /// visits. So a shard with the other value has yet to be visited.
    pub(super) parity: Solo<u8>,
    /// The longest chain of hand-overs between transient tags that leads into this one.
    pub(in crate::tracker) handovers: Solo<u8>,
    pub parent: Link<Node>,
    /// Who gets the survivors in place of the parent, with a reference. Any holder of a handle sets it.
    pub(in crate::tracker) heir: Link<Node>,
    /// Only a transient tag has one.
    pub group: Link<Node>,
    /// The whole name, unless the tag is built in. A transient tag borrows its group's.
    pub(in crate::tracker) name: Link<Text>,
    /// What keeps a transient tag open: its handles, shards and children, and the tags whose heir it
    /// is. For a group it counts the members. Any thread changes it.
    references: AtomicU64,
    /// Under the tag's stripe: the figures that are in no shard, and the shards.
    pub(super) unsharded: CountsCell,
    pub(super) shards: List<ShardCounts>,
    /// The tree, which changes as other tags come and go. A spare node is listed through `siblings`.
    pub(in crate::tracker) children: List<Node>,
    siblings: Neighbours<Node>,
    pub(in crate::tracker) next_in_bucket: Link<Node>,
    /// The hash under which it can be found, or zero.
    pub(in crate::tracker) hash: Solo<u64>,
    /// Room for a walk to note something, such as a row's sum. It is zero between walks.
    pub(in crate::tracker) scratch: Solo<u64>,
}

zeroable! { Node {
    gauges, limits, id, serial, edits, depth, unused, parity, handovers, parent, heir, group, name,
    references, unsharded, shards, children, siblings, next_in_bucket, hash, scratch
}}

impl Listed for Node {
    fn neighbours(&self) -> &Neighbours<Node> {
        &self.siblings
    }
}

impl Node {
    pub(super) const fn new(id: TagId, depth: u8, parent: Link<Node>) -> Node {
        Node {
            gauges: Gauges::new(),
            limits: Limits::new(),
            id: Solo::<u32>::new(id.bits()),
            serial: Solo::<u32>::new(0),
            edits: Solo::<u32>::new(0),
            depth: Solo::<u8>::new(depth),
            unused: Solo::<u8>::new(0),
            parity: Solo::<u8>::new(0),
            handovers: Solo::<u8>::new(0),
            parent,
            heir: Link::none(),
            group: Link::none(),
            name: Link::none(),
            references: AtomicU64::new(0),
            unsharded: CountsCell::new(),
            shards: List::new(),
            children: List::new(),
            siblings: Neighbours::new(),
            next_in_bucket: Link::none(),
            hash: Solo::<u64>::new(0),
            scratch: Solo::<u64>::new(0),
        }
    }

    /// A lasting tag that has no name yet, and is not used yet.
    pub(in crate::tracker) fn lasting(id: TagId, parent: &'static Node) -> Node {
        Node { unused: Solo::<u8>::new(1), ..Node::new(id, parent.depth() + 1, Link::to(parent)) }
    }

    /// Makes a recycled node a member of `group`, or else a group, with one reference and no budget.
    pub(in crate::tracker) fn reset(
        &self,
        id: TagId,
        parent: &'static Node,
        group: Option<&'static Node>,
    ) {
        self.gauges.reset();
        self.limits.reset();
        self.id.set(id.bits());
        self.depth.set(parent.depth() + 1);
        self.parent.set(Some(parent));
        self.handovers.set(0);
        self.heir.set(None);
        self.group.set(group);
        self.name.set(group.and_then(|group| group.name.get()));
        // Nobody else can reach the node yet.
        self.references.store(1, Relaxed);
    }

    /// The tag's id. The process and groups are no tags, and have [`TagId::NONE`].
    #[inline]
    pub(crate) fn id(&self) -> TagId {
        TagId::from_bits(self.id.get())
    }

    pub(in crate::tracker) fn is_lasting(&self) -> bool {
        self.id() != TagId::NONE && !self.id().is_transient()
    }

    /// How many parts its name has.
    pub(in crate::tracker) fn depth(&self) -> u8 {
        self.depth.get()
    }

    #[inline]
    pub(crate) fn is(&self, other: &Node) -> bool {
        std::ptr::eq(self, other)
    }

    /// The node that stands for this one's row in a report.
    pub(in crate::tracker) fn row(&'static self) -> &'static Node {
        self.group.get().unwrap_or(self)
    }

    /// The whole name of a lasting tag. Any other name is reused after the close, so it is read
    /// through a handle or the registry.
    #[allow(unsafe_code)]
    pub(crate) fn lasting_name(&self) -> Option<&'static str> {
        self.is_lasting().then(|| match self.name.get() {
            // SAFETY: a lasting tag's node is never recycled, and never drops its name's reference.
            Some(text) => unsafe { text.as_str_unchecked() },
            None => self.id().builtin_name(),
        })
    }

    /// The whole name as a C string, for a tracer. It is valid while the tag is open.
    #[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
    pub(in crate::tracker) fn name_ptr(&self) -> *const u8 {
        self.name.get().map_or_else(|| self.id().builtin_name().as_ptr(), Text::as_ptr)
    }

    /// Whether only the environment has named this tag, and the program neither it nor one below it.
    pub(crate) fn is_unused(&self) -> bool {
        self.unused.get() != 0
    }

    pub(in crate::tracker) fn mark_used(&'static self) {
        self.lineage().take_while(|node| node.is_unused()).for_each(|node| node.unused.set(0));
    }

    /// Runs `edit`, which moves counts from one place to another under the tag's stripe.
    ///
    /// Another process cannot take the stripe. It reads `edits` before and after the counts, and
    /// reads again if that has changed or is odd.
    pub(super) fn moving_counts(&self, edit: impl FnOnce()) {
        self.edits.add(1);
        // This and the store below pair with the order in which the other process reads.
        std::sync::atomic::fence(Release);
        edit();
        self.edits.release(self.edits.get().wrapping_add(1));
    }

    /// This node, its parent and so on, up to the process.
    #[inline]
    pub(crate) fn lineage(&'static self) -> impl Iterator<Item = &'static Node> {
        std::iter::successors(Some(self), |node| node.parent.get())
    }

    /// Whether `other` is this node or below it.
    pub(crate) fn contains(&self, other: &'static Node) -> bool {
        other.lineage().any(|node| node.is(self))
    }

    /// Adds a reference to a transient tag of which the caller has one.
    pub(in crate::tracker) fn retain(&self) {
        // The tag cannot close before the caller's own `release`, which orders this too.
        self.references.fetch_add(1, Relaxed);
    }

    /// Adds a reference, unless the last one is gone and the tag is about to close.
    pub(in crate::tracker) fn try_retain(&self) -> bool {
        // The lock under which the node was found, the registry's or a stripe, orders the close.
        // `Acquire` pairs with `release`, so that whoever finds no reference sees the final heir.
        self.references.fetch_update(Acquire, Acquire, |n| (n > 0).then_some(n + 1)).is_ok()
    }

    /// Drops a reference, and says whether it was the last.
    pub(in crate::tracker) fn release(&self) -> bool {
        // `AcqRel` pairs with itself: the thread that closes sees what every holder did.
        self.references.fetch_sub(1, AcqRel) == 1
    }

    /// This node with a new reference, or if it is about to close, the tag that gets its memory.
    pub(in crate::tracker) fn retain_nearest(&'static self) -> &'static Node {
        let mut node = self;
        // The next node is read only after the failure, when the heir can no longer change.
        while node.id().is_transient()
            && !node.try_retain()
            && let Some(next) = node.heir.get().or(node.parent.get())
        {
            node = next;
        }
        node
    }
}

crate::tracker::cells::layout! {
    .with(Key::NodeSize, size_of::<Node>())
    .with(Key::NodeId, offset_of!(Node, id))
    .with(Key::NodeSerial, offset_of!(Node, serial))
    .with(Key::NodeEdits, offset_of!(Node, edits))
    .with(Key::NodeUnused, offset_of!(Node, unused))
    .with(Key::NodeParent, offset_of!(Node, parent))
    .with(Key::NodeGroup, offset_of!(Node, group))
    .with(Key::NodeName, offset_of!(Node, name))
    .with(Key::NodeFirstShard, offset_of!(Node, shards))
    .with(Key::NodeCounts, offset_of!(Node, unsharded))
    .with(Key::NodeGauges, offset_of!(Node, gauges))
    .with(Key::NodeLimits, offset_of!(Node, limits))
}

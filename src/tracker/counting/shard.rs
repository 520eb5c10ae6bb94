//! One thread's counters for one tag.
//!
//! Only the thread that holds the shard writes its counts. Totals only grow, and a reader takes the
//! freed ones first, so it never sees a free without its allocation. The tag's gauges hear of the net
//! change only when the shard is *published*, which one thread at a time may do. The heap decides when.

use super::publish::Batch;
use crate::os::{Link, Solo};
use crate::tracker::cells::zeroable;
use crate::tracker::nodes::{Counts, Movement, Node, ShardCounts, TagId, Urgency};

#[repr(C)]
pub(crate) struct Shard {
    counts: ShardCounts,
    published_live: Solo<u64>,
    published_lent: Solo<u64>,
    node: Link<Node>,
}

zeroable!(Shard { counts, published_live, published_lent, node });

impl Shard {
    /// A shard of no tag, whose gate is closed.
    pub(crate) const fn new() -> Shard {
        Shard {
            counts: ShardCounts::new(),
            published_live: Solo::<u64>::new(0),
            published_lent: Solo::<u64>::new(0),
            node: Link::none(),
        }
    }

    #[inline(always)]
    pub(crate) fn tag(&self) -> TagId {
        TagId::from_bits(self.counts.tag.get())
    }

    /// The *gate*: a word that the heap's fast path needs for this tag. Zero closes it, and the next
    /// allocation then asks the budgets and the profiler.
    #[inline(always)]
    pub(crate) fn gate(&self) -> &Solo<usize> {
        &self.counts.gate
    }

    #[inline]
    pub(crate) fn node(&self) -> Option<&'static Node> {
        self.node.get()
    }

    #[inline]
    pub(crate) fn allocated_bytes(&self) -> u64 {
        self.counts.allocated.bytes()
    }

    /// Counts an allocation that is within the thread's credit.
    #[inline(always)]
    pub(crate) fn count_allocation(&self, size: usize) {
        self.counts.allocated.count(size);
    }

    /// Counts a free that is within the thread's credit.
    #[inline(always)]
    pub(crate) fn count_free(&self, size: usize) {
        self.counts.freed.count(size);
    }

    /// Counts bytes of `nmt/heap`, such as a block's in a shared span, as lent to the tag.
    #[inline(always)]
    pub(crate) fn borrow(&self, size: usize) {
        self.counts.lent.add(size as isize as u64);
    }

    /// Undoes `borrow`.
    #[inline(always)]
    pub(crate) fn repay(&self, size: usize) {
        self.counts.lent.sub(size as u64);
    }

    /// Counts a change of any size.
    #[inline]
    pub(crate) fn add(&self, change: &Counts) {
        self.counts.allocated.add(change.allocated_bytes, change.allocations);
        self.counts.lent.add(change.lent);
        self.counts.freed.add(change.freed_bytes, change.frees);
    }

    #[inline]
    fn unpublished(&self) -> Movement {
        let live = self.counts.allocated.bytes().wrapping_sub(self.counts.freed.bytes());
        Movement {
            live: live.wrapping_sub(self.published_live.get()),
            lent: self.counts.lent.get().wrapping_sub(self.published_lent.get()),
            ..Movement::default()
        }
    }

    /// The live bytes that the gauges do not know of yet.
    pub(crate) fn lag(&self) -> i64 {
        self.unpublished().live as i64
    }

    /// How far the tag's gauges are off for what this shard has not published: in live or in
    /// committed bytes, whichever is more.
    #[inline]
    pub(crate) fn error(&self) -> u64 {
        let Movement { live, lent, .. } = self.unpublished();
        (live as i64).unsigned_abs().max((lent as i64).unsigned_abs())
    }

    /// How many blocks it has counted. It wraps.
    #[inline]
    pub(crate) fn traffic(&self) -> u32 {
        self.counts.allocated.read().1.wrapping_add(self.counts.freed.read().1) as u32
    }

    pub(crate) fn publish(&self) {
        self.publish_in(&mut Batch::new());
    }

    /// Publishes as a part of `batch`, and says whether the tag has grown.
    #[inline]
    pub(crate) fn publish_in(&self, batch: &mut Batch) -> bool {
        let movement = self.unpublished();
        if movement.live | movement.lent != 0
            && let Some(node) = self.node()
        {
            self.published_live.add(movement.live);
            self.published_lent.add(movement.lent);
            batch.add(node, movement);
        }
        movement.live as i64 > 0
    }

    /// Keeps the counters from overflowing. Its thread calls it whenever it has spent its credit.
    #[inline]
    pub(crate) fn fold_if_due(&self) {
        let urgency = self.counts.allocated.urgency().max(self.counts.freed.urgency());
        if urgency != Urgency::Later {
            self.fold(urgency);
        }
    }

    /// It takes the tag's stripe, but waits for it only if the fold is urgent.
    #[cold]
    fn fold(&self, urgency: Urgency) {
        let lock = |node: &'static Node| {
            if urgency == Urgency::Now { Some(node.lock()) } else { node.try_lock() }
        };
        if let Some(mut locked) = self.node().and_then(lock) {
            locked.fold(&self.counts);
        }
    }

    /// Starts counting for `node`, which must stay open until `detach`. It takes O(1).
    pub(crate) fn attach(&'static self, node: &'static Node) {
        self.counts.tag.set(node.id().bits());
        self.node.set(Some(node));
        node.lock().attach(&self.counts);
    }

    /// Hands the counts over to the tag, in one step for readers, and is then as new. It takes O(1).
    pub(crate) fn detach(&self) {
        let Some(node) = self.node() else { return };
        self.publish();
        node.lock().detach(&self.counts);
        self.node.set(None);
        self.counts.gate.set(0);
        self.counts.tag.set(TagId::NONE.bits());
        self.published_live.set(0);
        self.published_lent.set(0);
    }
}

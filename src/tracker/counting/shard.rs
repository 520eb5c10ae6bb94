//! One thread's counters for one tag.
//!
//! Only the thread that holds the shard writes its counts. Totals only grow, and a reader takes the
//! freed ones first, so it never sees a free without its allocation. The fast paths count against a
//! credit; when that runs out, [`Shard::renew`] publishes the net change to the tag's gauges.

use super::MAX_LAG;
use super::publish::publish;
use crate::os::{Link, Solo, require};
use crate::tracker::cells::zeroable;
use crate::tracker::nodes::{Counts, Movement, Node, ShardCounts, TagId, Turn, Urgency};

#[repr(C)]
pub(crate) struct Shard {
    counts: ShardCounts,
    published_live: Solo<u64>,
    published_lent: Solo<u64>,
    node: Link<Node>,
}

zeroable!(Shard { counts, published_live, published_lent, node });

static_assertions::const_assert!(size_of::<Shard>() <= 136);

impl Shard {
    /// A shard of no tag, without credit.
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

    /// Whether `tag()` is `id`. The fast paths have no register to load it into.
    #[inline(always)]
    pub(crate) fn is_of(&self, id: TagId) -> bool {
        let bits = id.bits();
        require!(u32 bits == self: Shard.counts.tag, { return false });
        true
    }

    #[inline]
    pub(crate) fn node(&self) -> Option<&'static Node> {
        self.node.get()
    }

    #[inline]
    pub(crate) fn allocated_bytes(&self) -> u64 {
        self.counts.allocated.bytes()
    }

    #[inline(always)]
    pub(crate) fn can_allocate(&self, size: usize) -> bool {
        self.counts.allocated.has_credit_for(size)
    }

    #[inline(always)]
    pub(crate) fn can_free(&self, size: usize) -> bool {
        self.counts.freed.has_credit_for(size)
    }

    /// Starts to count the allocation of a block with a size class, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn begin_allocation(&self, size: usize) -> Option<Turn<'_>> {
        let turn = self.counts.allocated.propose(size);
        let recent = turn.recent;
        require!(recent <= self: Shard.counts.allocated.limit, {
            turn.cancel();
            return None;
        });
        Some(turn)
    }

    /// Starts to count the free of a block with a size class, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn begin_free(&self, size: usize) -> Option<Turn<'_>> {
        let turn = self.counts.freed.propose(size);
        let recent = turn.recent;
        require!(recent <= self: Shard.counts.freed.limit, {
            turn.cancel();
            return None;
        });
        Some(turn)
    }

    /// Takes away the credit for allocations and for frees, from any thread.
    pub(crate) fn revoke_all(&self) {
        self.counts.allocated.revoke();
        self.counts.freed.revoke();
    }

    /// Whether it has no credit and no turn is under way. After `revoke_all` and a heavy barrier, that
    /// stays so until its thread renews the credit.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.counts.allocated.is_at_rest() && self.counts.freed.is_at_rest()
    }

    /// Counts an allocation for which `can_allocate` held.
    #[inline(always)]
    pub(crate) fn count_allocation(&self, size: usize) {
        self.counts.allocated.count(size);
    }

    /// Counts a free for which `can_free` held.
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

    /// Counts a change of any size. The caller then calls `renew`.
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

    /// The published bytes that its thread allocated, less those that it freed, or else zero.
    pub(crate) fn surplus(&self) -> u64 {
        (self.published_live.get() as i64).max(0) as u64
    }

    pub(crate) fn publish(&self) {
        let movement = self.unpublished();
        if movement.live | movement.lent != 0
            && let Some(node) = self.node()
        {
            self.published_live.add(movement.live);
            self.published_lent.add(movement.lent);
            publish(node, movement);
        }
    }

    /// Publishes if the lag is large, and gives credit for frees. The credit for allocations is
    /// returned, and only shrinks here, since more must first be admitted by the budgets.
    #[inline]
    pub(crate) fn renew(&self) -> u64 {
        let Movement { live, lent, .. } = self.unpublished();
        let mut lag = (live as i64).unsigned_abs().max((lent as i64).unsigned_abs());
        if lag >= MAX_LAG / 2 {
            self.publish();
            lag = 0;
        }
        let urgency = self.counts.allocated.urgency().max(self.counts.freed.urgency());
        if urgency != Urgency::Later {
            self.fold(urgency);
        }
        let credit = MAX_LAG - lag;
        self.counts.freed.grant(credit);
        self.counts.allocated.cap(credit);
        credit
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

    /// Lets the fast path allocate `credit` bytes, at most what `renew` returned.
    #[inline]
    pub(crate) fn allow(&self, credit: u64) {
        self.counts.allocated.grant(credit);
    }

    /// Starts counting for `node`, which must stay open until `detach`. It takes O(1).
    pub(crate) fn attach(&'static self, node: &'static Node) {
        self.counts.tag.set(node.id().bits());
        self.node.set(Some(node));
        self.counts.freed.grant(MAX_LAG);
        node.lock().attach(&self.counts);
    }

    /// Hands the counts over to the tag, in one step for readers, and is then as new. It takes O(1).
    pub(crate) fn detach(&self) {
        let Some(node) = self.node() else { return };
        self.publish();
        node.lock().detach(&self.counts);
        self.node.set(None);
        self.counts.tag.set(TagId::NONE.bits());
        self.published_live.set(0);
        self.published_lent.set(0);
    }
}

//! One thread's counters for one tag.
//!
//! Only the thread that holds the shard writes its counts. Totals only grow, and a reader takes the
//! freed ones first, so it never sees a free without its allocation. The fast paths count against a
//! credit; when that runs out, [`Shard::renew`] publishes the net change to the tag's gauges.

use super::gauges::{self, Movement};
use super::tags::{Node, stripe};
use super::tally::{Tally, Urgency};
use super::{Counts, TagId};
use crate::os::{Link, Solo, require};

/// The most by which a shard's published change lags its true one.
pub(crate) const MAX_LAG: u64 = 64 << 10;

#[repr(C)]
pub(crate) struct Shard {
    allocated: Tally,
    /// Net bytes in pages that several tags share.
    lent: Solo<u64>,
    tag: Solo<u32>,
    freed: Tally,
    published_live: Solo<u64>,
    published_lent: Solo<u64>,
    node: Link<Node>,
    /// The tag's next shard. Written under the tag's stripe.
    next: Link<Shard>,
}

super::zeroable!(Shard { allocated, lent, tag, freed, published_live, published_lent, node, next });

// What the fast paths touch is one cache line: of a tally, that is the first two words.
static_assertions::const_assert!(std::mem::offset_of!(Shard, freed) + 16 <= 64);

impl Shard {
    /// A shard of no tag, without credit.
    pub(crate) const fn new() -> Shard {
        Shard {
            allocated: Tally::new(),
            lent: Solo::<u64>::new(0),
            tag: Solo::<u32>::new(0),
            freed: Tally::new(),
            published_live: Solo::<u64>::new(0),
            published_lent: Solo::<u64>::new(0),
            node: Link::none(),
            next: Link::none(),
        }
    }

    #[inline(always)]
    pub(crate) fn tag(&self) -> TagId {
        TagId::from_bits(self.tag.get())
    }

    #[inline]
    pub(crate) fn node(&self) -> Option<&'static Node> {
        self.node.get()
    }

    #[inline]
    pub(crate) fn allocated_bytes(&self) -> u64 {
        self.allocated.bytes()
    }

    /// Whether the thread has allocated hundreds of blocks, and freed at least half as many.
    pub(crate) fn churns(&self) -> bool {
        let ((_, allocations), (_, frees)) = (self.allocated.read(), self.freed.read());
        allocations >= 256 && frees >= allocations / 2
    }

    #[inline(always)]
    pub(crate) fn can_allocate(&self, size: usize) -> bool {
        self.allocated.has_credit_for(size)
    }

    #[inline(always)]
    pub(crate) fn can_free(&self, size: usize) -> bool {
        self.freed.has_credit_for(size)
    }

    /// Counts the allocation of a block with a size class, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn try_allocate(&self, size: usize) -> bool {
        let recent = self.allocated.with_block(size);
        require!(recent <= self: Shard.allocated.limit, { return false });
        self.allocated.advance(recent);
        true
    }

    /// Counts the free of a block with a size class, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn try_free(&self, size: usize) -> bool {
        let recent = self.freed.with_block(size);
        require!(recent <= self: Shard.freed.limit, { return false });
        self.freed.advance(recent);
        true
    }

    /// Counts an allocation for which `can_allocate` held.
    #[inline(always)]
    pub(crate) fn count_allocation(&self, size: usize) {
        self.allocated.count(size);
    }

    /// Counts a free for which `can_free` held.
    #[inline(always)]
    pub(crate) fn count_free(&self, size: usize) {
        self.freed.count(size);
    }

    /// Counts a block's bytes as taken from a shared page. Goes with `try_allocate`.
    #[inline(always)]
    pub(crate) fn borrow(&self, size: usize) {
        self.lent.add(size as isize as u64);
    }

    /// Undoes `borrow`. Goes with `try_free`.
    #[inline(always)]
    pub(crate) fn repay(&self, size: usize) {
        self.lent.sub(size as u64);
    }

    /// Counts a change of any size. The caller then calls `renew`.
    #[inline]
    pub(crate) fn add(&self, change: &Counts) {
        self.allocated.add(change.allocated_bytes, change.allocations);
        self.lent.add(change.lent);
        self.freed.add(change.freed_bytes, change.frees);
    }

    #[inline]
    fn unpublished(&self) -> Movement {
        let live = self.allocated.bytes().wrapping_sub(self.freed.bytes());
        Movement {
            live: live.wrapping_sub(self.published_live.get()),
            lent: self.lent.get().wrapping_sub(self.published_lent.get()),
            ..Movement::default()
        }
    }

    /// The live bytes that the gauges do not know of yet.
    pub(crate) fn lag(&self) -> i64 {
        self.unpublished().live as i64
    }

    pub(crate) fn publish(&self) {
        let movement = self.unpublished();
        if movement.live | movement.lent != 0
            && let Some(node) = self.node()
        {
            self.published_live.add(movement.live);
            self.published_lent.add(movement.lent);
            gauges::publish(node, movement);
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
        let urgency = self.allocated.urgency().max(self.freed.urgency());
        if urgency != Urgency::Later {
            self.fold(urgency);
        }
        let credit = MAX_LAG - lag;
        self.freed.grant(credit);
        self.allocated.cap(credit);
        credit
    }

    /// Readers hold the stripe. Unless it is urgent, this does not wait for one.
    #[cold]
    fn fold(&self, urgency: Urgency) {
        let stripe = stripe(self.tag());
        let held = if urgency == Urgency::Now { Some(stripe.lock()) } else { stripe.try_lock() };
        if held.is_some() {
            self.allocated.fold();
            self.freed.fold();
        }
    }

    /// Lets the fast path allocate `credit` bytes, at most what `renew` returned.
    #[inline]
    pub(crate) fn allow(&self, credit: u64) {
        self.allocated.grant(credit);
    }

    /// Sends the next allocation to the slow path. From another thread it may lose a race with a
    /// renewal, and then leaves that one credit.
    pub(crate) fn revoke(&self) {
        self.allocated.revoke();
    }

    /// Starts counting for `node`, which the caller keeps open until `detach`.
    pub(crate) fn attach(&'static self, node: &'static Node) {
        self.tag.set(node.id().bits());
        self.node.set(Some(node));
        self.freed.grant(MAX_LAG);
        let _stripe = stripe(node.id()).lock();
        node.shards.push(self, |shard| &shard.next);
    }

    /// Hands the counts over to the tag, in one step for readers, and is then as new.
    pub(crate) fn detach(&self) {
        let Some(node) = self.node() else { return };
        self.publish();
        {
            let _stripe = stripe(node.id()).lock();
            let mut counts = self.freed();
            counts += &self.allocated();
            node.settled.add(&counts);
            node.shards.remove(self, |shard| &shard.next);
        }
        self.node.set(None);
        self.tag.set(0);
        self.allocated.clear();
        self.freed.clear();
        [&self.lent, &self.published_live, &self.published_lent].iter().for_each(|it| it.set(0));
    }

    /// The caller holds the tag's stripe.
    pub(super) fn freed(&self) -> Counts {
        let (freed_bytes, frees) = self.freed.read();
        Counts { freed_bytes, frees, ..Counts::ZERO }
    }

    /// The caller holds the tag's stripe.
    pub(super) fn allocated(&self) -> Counts {
        let (allocated_bytes, allocations) = self.allocated.read();
        Counts { allocated_bytes, allocations, lent: self.lent.get(), ..Counts::ZERO }
    }

    /// The shards of `node`. The caller holds its stripe.
    pub(super) fn all_of(node: &Node) -> impl Iterator<Item = &'static Shard> {
        node.shards.iter(|shard| &shard.next)
    }
}

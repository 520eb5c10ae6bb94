//! One thread's counters for one tag.
//!
//! Only the thread that holds the shard writes it. Totals only grow, and a reader takes the freed
//! ones first, so it never sees a free without its allocation. The fast paths count against a
//! credit; when that runs out, [`Shard::renew`] publishes the net change to the tag's gauges.

use super::gauges::{self, Movement};
use super::tags::{Node, stripe};
use super::{Figures, TagId};
use crate::os::{Link, Solo, require};

/// The most by which a shard's published change lags its true one.
pub(crate) const MAX_LAG: u64 = 64 << 10;

#[repr(C)]
pub(crate) struct Shard {
    allocated_bytes: Solo<u64>,
    /// The fast path may take `allocated_bytes` up to here. Any thread may set it to zero.
    allocation_limit: Solo<u64>,
    allocations: Solo<u64>,
    freed_bytes: Solo<u64>,
    free_limit: Solo<u64>,
    frees: Solo<u64>,
    /// Net bytes in pages that several tags share.
    lent: Solo<u64>,
    tag: Solo<u32>,
    published_live: Solo<u64>,
    published_lent: Solo<u64>,
    node: Link<Node>,
    /// The tag's next shard. Written under the tag's stripe.
    next: Link<Shard>,
}

// What the fast paths touch is one cache line.
static_assertions::const_assert!(memoffset::offset_of!(Shard, tag) + 4 <= 64);

impl Shard {
    /// A shard of no tag, without credit.
    pub(crate) const fn new() -> Shard {
        Shard {
            allocated_bytes: Solo::<u64>::new(0),
            allocation_limit: Solo::<u64>::new(0),
            allocations: Solo::<u64>::new(0),
            freed_bytes: Solo::<u64>::new(0),
            free_limit: Solo::<u64>::new(0),
            frees: Solo::<u64>::new(0),
            lent: Solo::<u64>::new(0),
            tag: Solo::<u32>::new(0),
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
        self.allocated_bytes.get()
    }

    /// Whether the thread has freed at least half as many blocks as it has allocated.
    pub(crate) fn frees_most(&self) -> bool {
        self.frees.get() >= self.allocations.get() / 2
    }

    #[inline(always)]
    pub(crate) fn can_allocate(&self, size: usize) -> bool {
        self.allocated_bytes.get() + size as u64 <= self.allocation_limit.get()
    }

    #[inline(always)]
    pub(crate) fn can_free(&self, size: usize) -> bool {
        self.freed_bytes.get() + size as u64 <= self.free_limit.get()
    }

    /// Counts an allocation, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn try_allocate(&self, size: usize) -> bool {
        let total = self.allocated_bytes.get() + size as u64;
        require!(total <= self: Shard.allocation_limit, { return false });
        self.allocated_bytes.set(total);
        self.allocations.add(1);
        true
    }

    /// Counts a free, unless that needs more credit.
    #[inline(always)]
    pub(crate) fn try_free(&self, size: usize) -> bool {
        let total = self.freed_bytes.get() + size as u64;
        require!(total <= self: Shard.free_limit, { return false });
        // Both pair with `freed`: whoever sees the free sees the allocation before it.
        self.freed_bytes.release(total);
        self.frees.release(self.frees.get() + 1);
        true
    }

    /// Counts an allocation for which `can_allocate` held.
    #[inline(always)]
    pub(crate) fn count_allocation(&self, size: usize) {
        self.allocated_bytes.add(size as u64);
        self.allocations.add(1);
    }

    /// Counts a free for which `can_free` held.
    #[inline(always)]
    pub(crate) fn count_free(&self, size: usize) {
        // As in `try_free`.
        self.freed_bytes.release(self.freed_bytes.get() + size as u64);
        self.frees.release(self.frees.get() + 1);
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
    pub(crate) fn add(&self, change: &Figures) {
        self.allocated_bytes.add(change.allocated_bytes);
        self.allocations.add(change.allocations);
        self.lent.add(change.lent);
        // As in `try_free`.
        self.freed_bytes.release(self.freed_bytes.get() + change.freed_bytes);
        self.frees.release(self.frees.get() + change.frees);
    }

    #[inline]
    fn unpublished(&self) -> Movement {
        let live = self.allocated_bytes.get().wrapping_sub(self.freed_bytes.get());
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
        let credit = MAX_LAG - lag;
        self.free_limit.set(self.freed_bytes.get() + credit);
        self.allow_until(self.allocation_limit.get().min(self.allocated_bytes.get() + credit));
        credit
    }

    /// Lets the fast path allocate until `allocated_bytes` reaches `limit`.
    #[inline]
    pub(crate) fn allow_until(&self, limit: u64) {
        self.allocation_limit.set(limit);
    }

    /// Starts counting for `node`, which the caller keeps open until `detach`.
    pub(crate) fn attach(&'static self, node: &'static Node) {
        self.tag.set(node.id().bits());
        self.node.set(Some(node));
        self.free_limit.set(MAX_LAG);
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
        let totals = [&self.allocated_bytes, &self.allocations, &self.freed_bytes, &self.frees];
        let rest = [&self.lent, &self.published_live, &self.published_lent, &self.allocation_limit];
        totals.into_iter().chain(rest).for_each(|counter| counter.set(0));
    }

    pub(super) fn freed(&self) -> Figures {
        // Both pair with the stores in `try_free` and `add`.
        let (freed_bytes, frees) = (self.freed_bytes.acquire(), self.frees.acquire());
        Figures { freed_bytes, frees, ..Figures::ZERO }
    }

    pub(super) fn allocated(&self) -> Figures {
        let (allocated_bytes, allocations) = (self.allocated_bytes.get(), self.allocations.get());
        Figures { allocated_bytes, allocations, lent: self.lent.get(), ..Figures::ZERO }
    }

    /// The shards of `node`. The caller holds its stripe.
    pub(super) fn all_of(node: &Node) -> impl Iterator<Item = &'static Shard> {
        node.shards.iter(|shard| &shard.next)
    }
}

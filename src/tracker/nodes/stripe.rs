//! The 32 locks over the tags' own figures, shards and slots. A thread never holds two.
//!
//! Allocations need them, so each hold is short: a tag's shards are read a batch at a time.

use crossbeam_utils::CachePadded;
use nmt_model::figures::TagId;
use nmt_model::figures::{Counts, Side};

use super::node::Node;
use super::shard_counts::ShardCounts;
use crate::os::{ForkLock, Guard, Lock};
use crate::tracker::cells::Listed;

pub(super) const STRIPES: usize = 32;
/// The most shards that are read under one hold of the lock. It is lower for loom, whose models have
/// few.
const BATCH: usize = if cfg!(loom) { 1 } else { 32 };

pub(super) struct Stripe {
    /// There is at most one, since walks run under the registry's lock.
    walk: Option<Walk>,
}

/// A visit to each shard of a node, which is between two batches.
#[derive(Clone, Copy)]
struct Walk {
    node: &'static Node,
    next: Option<&'static ShardCounts>,
    /// The counts of the shards that were detached before their turn.
    missed: Counts,
}

struct Locks {
    stripe: Lock<Stripe>,
    /// Makes the stripe fair. A thread holds this while it waits for the stripe, and a walk takes it
    /// between batches. Without it, the walk would always get the stripe back before a waiter has
    /// woken.
    turnstile: Lock<()>,
}

static LOCKS: [CachePadded<Locks>; STRIPES] = [const {
    let stripe = Lock::new(Stripe { walk: None });
    CachePadded::new(Locks { stripe, turnstile: Lock::new(()) })
}; STRIPES];

fn locks(id: TagId) -> &'static Locks {
    &LOCKS[id.bits() as usize % STRIPES]
}

#[inline]
pub(super) fn lock(id: TagId) -> Guard<'static, Stripe> {
    #[cold]
    fn wait(locks: &Locks) -> Guard<'_, Stripe> {
        let _waiting = locks.turnstile.lock();
        locks.stripe.lock()
    }
    locks(id).stripe.try_lock().unwrap_or_else(|| wait(locks(id)))
}

/// A node whose stripe is held. The tag cannot close meanwhile.
pub(in crate::tracker) struct LockedNode {
    pub(super) node: &'static Node,
    pub(super) stripe: Guard<'static, Stripe>,
}

impl Node {
    #[inline]
    pub(in crate::tracker) fn lock(&'static self) -> LockedNode {
        LockedNode { node: self, stripe: lock(self.id()) }
    }

    pub(in crate::tracker) fn try_lock(&'static self) -> Option<LockedNode> {
        Some(LockedNode { node: self, stripe: locks(self.id()).stripe.try_lock()? })
    }

    /// Visits the shards that the node has now, unless they are detached first. Returns the node's
    /// other counts: those that were in no shard, and those of the shards that were detached before
    /// their turn.
    pub(in crate::tracker) fn walk_shards(
        &'static self,
        _: &impl SoleWalker,
        mut visit: impl FnMut(&ShardCounts),
    ) -> Counts {
        let mut stripe = lock(self.id());
        let parity = self.parity.get() ^ 1;
        self.parity.set(parity);
        let mut walk = Walk { node: self, next: self.shards.first(), missed: self.unsharded.get() };
        loop {
            for _ in 0..BATCH {
                let Some(shard) = walk.next else { break };
                visit(shard);
                shard.parity.set(parity);
                walk.next = shard.neighbours().next();
            }
            if walk.next.is_none() {
                return walk.missed;
            }
            stripe.walk = Some(walk);
            drop(stripe);
            drop(locks(self.id()).turnstile.lock());
            stripe = lock(self.id());
            walk = stripe.walk.take().unwrap_or(walk);
        }
    }

    /// One side of the node's own figures, and the number of its shards. Each total is at least what
    /// it was at the call, and at most what it is at the return.
    pub(in crate::tracker) fn sum(
        &'static self,
        walker: &impl SoleWalker,
        side: Side,
    ) -> (Counts, u64) {
        let (mut sum, mut shards) = (Counts::ZERO, 0);
        let rest = self.walk_shards(walker, |shard| {
            sum += &shard.read(side);
            shards += 1;
        });
        sum += &rest.side(side);
        (sum, shards)
    }
}

/// A reference to one of these proves that no other thread is walking shards. The registry is one.
pub(in crate::tracker) trait SoleWalker {}

impl LockedNode {
    pub(in crate::tracker) fn node(&self) -> &'static Node {
        self.node
    }

    pub(in crate::tracker) fn add(&mut self, change: &Counts) {
        self.node.unsharded.add(change);
    }

    /// Adds the counts of a tag that has closed, in one step for a reader in another process.
    pub(in crate::tracker) fn inherit(&mut self, counts: &Counts) {
        self.node.moving_counts(|| self.node.unsharded.add(counts));
    }

    /// The node's own figures, if it has no shards.
    pub(in crate::tracker) fn counts_without_shards(&self) -> Option<Counts> {
        self.node.shards.first().is_none().then(|| self.node.unsharded.get())
    }

    pub(in crate::tracker) fn attach(&mut self, shard: &'static ShardCounts) {
        shard.parity.set(self.node.parity.get());
        self.node.shards.push(shard);
    }

    /// Moves the counts of one of the node's shards to the node, and takes it off the list.
    pub(in crate::tracker) fn detach(&mut self, shard: &ShardCounts) {
        let mut counts = shard.read(Side::Freed);
        counts += &shard.read(Side::Held);
        if let Some(walk) = self.stripe.walk.as_mut().filter(|walk| walk.node.is(self.node))
            && shard.parity.get() != self.node.parity.get()
        {
            walk.missed += &counts;
            if walk.next.is_some_and(|next| std::ptr::eq(next, shard)) {
                walk.next = shard.neighbours().next();
            }
        }
        self.node.moving_counts(|| {
            self.node.unsharded.add(&counts);
            self.node.shards.remove(shard);
        });
        shard.allocated.clear();
        shard.freed.clear();
        shard.lent.set(0);
    }

    /// Moves the recent counts of one of the node's shards to its totals.
    pub(in crate::tracker) fn fold(&mut self, shard: &ShardCounts) {
        self.node.moving_counts(|| {
            shard.allocated.fold();
            shard.freed.fold();
        });
    }
}

pub(in crate::tracker) fn all_locks() -> impl Iterator<Item = &'static dyn ForkLock> {
    LOCKS.iter().flat_map(|it| [&it.turnstile as &dyn ForkLock, &it.stripe])
}

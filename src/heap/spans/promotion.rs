//! Which tags get spans of their own, and for which classes.
//!
//! Such spans need no labels, so their blocks are quicker. But each has spare room, and tags that
//! take turns would spread neighbouring blocks over many of them. So a tag that holds little gets
//! them only where it gains: if it does much of the thread's work, or if blocks come back so
//! scattered that each label misses the cache.
//!
//! Only slow calls are looked at: one comes with each batch of free blocks and each credit.

use super::class::PerClass;
use super::{Account, Block, Class};
use crate::os::{self, Link, Solo};

/// How many pairs of a tag and a class may have spans of their own, besides `untagged`. It bounds
/// what a heap can waste on nearly empty spans, however many tags there are.
const MAX_HOT: u32 = 512;
/// A class is busy after this many slow calls.
const BUSY: u8 = 4;
/// Up to this size a label is a large part of a block's cost.
const TINY: usize = 128;

/// This many blocks have their labels in one cache line.
const NEIGHBOURS: usize = 16;

/// A tag that holds this much can afford a span's spare room. Larger blocks leave more of it.
fn large_tag(class: Class) -> u64 {
    (class.size() as u64 * (16 << 10)).clamp(4 << 20, 16 << 20)
}

/// How far the recent evidence speaks for something.
struct Score(Solo<u8>);

impl Score {
    const SURE: u8 = 48;

    const fn new() -> Score {
        Score(Solo::<u8>::new(0))
    }

    fn add(&self, evidence: i8) {
        self.0.set(self.0.get().saturating_add_signed(evidence).min(Score::SURE));
    }

    fn is_sure(&self) -> bool {
        self.0.get() == Score::SURE
    }
}

/// One heap's state. Only the thread that holds the heap writes it.
pub(crate) struct Promotion {
    /// The account that may be making over a quarter of the slow calls on shared spans.
    leader: Link<Account>,
    lead: Score,
    /// That one free shared block lies far from the next.
    scatter: PerClass<Score>,
    hot: Solo<u32>,
    /// Whether a class has earned spans and found `MAX_HOT` reached.
    crowded: Solo<u8>,
    /// When `is_reset_due` last said yes, in seconds.
    reset_at: Solo<u64>,
}

impl Promotion {
    pub(super) const fn new() -> Promotion {
        Promotion {
            leader: Link::none(),
            lead: Score::new(),
            scatter: PerClass([const { Score::new() }; Class::COUNT]),
            hot: Solo::<u32>::new(0),
            crowded: Solo::<u8>::new(0),
            reset_at: Solo::<u64>::new(0),
        }
    }

    /// Notes that `account`, whose `class` is cold, took `block` from a shared span in a slow call.
    #[inline(always)]
    pub(crate) fn note(&self, account: &'static Account, class: Class, block: &Block) {
        let tag = account.shard.tag();
        // One survivor would pin a whole span for a transient tag. A hardened build needs labels.
        if !tag.is_transient() && !tag.is_nmt() && !cfg!(feature = "hardened") {
            self.consider(account, class, block.address());
        }
    }

    #[inline(never)]
    extern "C" fn consider(&self, account: &'static Account, class: Class, address: usize) {
        let leads = self.vote(account);
        if let Some(next) = account.heap().shared.bins[class].first() {
            let far = next.address().abs_diff(address) > NEIGHBOURS * class.size();
            self.scatter[class].add(if far { 2 } else { -2 });
        }
        if account.warm(class) < BUSY {
            return;
        }
        let gains = leads || self.scatter[class].is_sure();
        let churns = gains && class.size() <= TINY && account.shard.churns();
        let large =
            || account.shard.node().is_some_and(|node| node.gauges.charged() >= large_tag(class));
        let wanted = churns || large();
        let hot = wanted && self.hot.get() < MAX_HOT;
        account.set_hot(class, hot);
        self.hot.add(hot.into());
        if wanted && !hot {
            self.crowded.set(1);
        }
    }

    /// Says whether `account` has a clear lead.
    fn vote(&self, account: &'static Account) -> bool {
        if self.lead.0.get() == 0 {
            self.leader.set(Some(account));
        }
        let leads = self.leader.get().is_some_and(|leader| std::ptr::eq(leader, account));
        self.lead.add(if leads { 3 } else { -1 });
        leads && self.lead.is_sure()
    }

    /// Sends a hot class back to shared spans.
    pub(super) fn demote(&self, account: &Account, class: Class) {
        account.set_hot(class, false);
        self.hot.sub(1);
    }

    /// Whether the heap should let go of its current spans, so that classes which are no longer
    /// used make way. It says so at most once a second.
    #[inline]
    pub(crate) fn is_reset_due(&self) -> bool {
        if self.crowded.get() == 0 {
            return false;
        }
        let now = os::coarse_time().as_secs();
        let due = now != self.reset_at.get();
        if due {
            self.reset_at.set(now);
            self.crowded.set(0);
        }
        due
    }
}

//! Which tags get spans of their own, and for which classes.
//!
//! Such spans need no labels, so their blocks are quicker. But each has spare room, and tags that
//! take turns would scatter neighbouring blocks over many of them. Only slow calls are looked at:
//! one comes with each batch of free blocks and each credit.

use super::{Account, Class};
use crate::os::{self, Solo};

/// How many pairs of a tag and a class may have spans of their own, besides `untagged`. It bounds
/// what a heap can waste on nearly empty spans, however many tags there are.
const MAX_HOT: u32 = 512;
/// A class is busy after this many slow calls.
const BUSY: u8 = 4;
/// Up to this size a label is a large part of a block's cost.
const TINY: usize = 128;

/// A tag that holds this much can afford a span's spare room. Larger blocks leave more of it.
fn large_tag(class: Class) -> u64 {
    (class.size() as u64 * (16 << 10)).clamp(4 << 20, 16 << 20)
}

/// One heap's state. Only the thread that holds the heap writes it.
pub(crate) struct Promotion {
    hot: Solo<u32>,
    /// Whether a class has earned spans and found `MAX_HOT` reached.
    crowded: Solo<u8>,
    /// When `is_reset_due` last said yes, in seconds.
    reset_at: Solo<u64>,
}

impl Promotion {
    pub(super) const fn new() -> Promotion {
        Promotion {
            hot: Solo::<u32>::new(0),
            crowded: Solo::<u8>::new(0),
            reset_at: Solo::<u64>::new(0),
        }
    }

    /// Notes that `account`, whose `class` is cold, took a shared block in a slow call.
    #[inline(always)]
    pub(crate) fn note(&self, account: &Account, class: Class) {
        let tag = account.shard.tag();
        // One survivor would pin a whole span for a transient tag. A hardened build needs labels.
        if !tag.is_transient() && !tag.is_nmt() && !cfg!(feature = "hardened") {
            self.consider(account, class);
        }
    }

    #[inline(never)]
    extern "C" fn consider(&self, account: &Account, class: Class) {
        if account.warm(class) < BUSY {
            return;
        }
        let churns = class.size() <= TINY && account.shard.churns();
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

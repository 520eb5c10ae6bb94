//! Which tags get dedicated spans, and for which classes. This is policy alone, and docs/resident.md
//! gives its rules as users see them.
//!
//! Dedicated spans need no labels, so their blocks are quicker. But each has spare room, and tags that
//! take turns would spread neighbouring blocks over many of them. So a tag that holds little gets them
//! only where it gains. Only slow calls are looked at: one comes with each batch of free blocks and
//! with each credit.

use crate::heap::spans::Class;
use crate::os::Solo;
use crate::tracker::TagId;

/// A heap has at most this many current spans that are dedicated, besides those of `untagged`. That
/// bounds what it can waste on nearly empty spans, however many tags there are.
pub(super) const MAX_DEDICATED: u32 = 512;
/// A class is considered after this many slow calls.
pub(super) const BUSY: u8 = 4;
/// Up to this size a label is a large part of a block's cost.
const TINY: usize = 128;

/// Whether the tag can have dedicated spans at all.
#[inline(always)]
pub(super) fn is_eligible(tag: TagId) -> bool {
    // A transient tag's account ends whenever a thread leaves it. A hardened build needs labels.
    !tag.is_transient() && !tag.is_nmt() && !cfg!(feature = "hardened")
}

/// What is known of the tag and the thread when a class is considered.
pub(super) struct Facts {
    /// Whether the thread frees many of the tag's blocks itself.
    pub churns: bool,
    pub charged_bytes: u64,
}

/// A leader has this much of a lead once it can be trusted.
const SURE: u8 = 48;

/// One heap's evidence. Only the thread that holds the heap writes it.
pub(super) struct Promotion {
    /// The tag that may be making over a quarter of the slow calls on shared spans.
    leader: Solo<u32>,
    lead: Solo<u8>,
}

impl Promotion {
    pub(super) const fn new() -> Promotion {
        Promotion { leader: Solo::<u32>::new(0), lead: Solo::<u8>::new(0) }
    }

    /// Notes that `tag` took a shared block in a slow call.
    #[inline]
    pub(super) fn note(&self, tag: TagId) {
        if self.lead.get() == 0 {
            self.leader.set(tag.bits());
        }
        let evidence = if self.leader.get() == tag.bits() { 3 } else { -1 };
        self.lead.set(self.lead.get().saturating_add_signed(evidence).min(SURE));
    }

    /// Whether a busy class of `tag` has earned dedicated spans.
    pub(super) fn has_earned(&self, tag: TagId, class: Class, facts: Facts) -> bool {
        let leads = self.leader.get() == tag.bits() && self.lead.get() == SURE;
        let gains = leads && class.size() <= TINY && facts.churns;
        // A tag that holds this much can afford a span's spare room. Larger blocks leave more of it.
        gains || facts.charged_bytes >= (class.size() as u64 * (16 << 10)).clamp(4 << 20, 16 << 20)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::alloc::Layout;

    const CHURNS: Facts = Facts { churns: true, charged_bytes: 0 };

    /// The verdict on the first of `tags` tags, after they have taken turns.
    fn verdict(size: usize, tags: u32, facts: Facts) -> bool {
        let class = Class::of(Layout::from_size_align(size, 8).unwrap()).unwrap();
        let (promotion, tag) = (Promotion::new(), |turn| TagId::from_bits(10 + turn % tags));
        (0..=100 * tags).for_each(|turn| promotion.note(tag(turn)));
        promotion.has_earned(tag(0), class, facts)
    }

    #[test]
    fn tiny_blocks_that_churn_earn_spans_by_leading() {
        assert!(verdict(128, 3, CHURNS));
        assert!(!verdict(128, 5, CHURNS), "a fifth of the calls is no lead");
        assert!(!verdict(160, 1, CHURNS), "the blocks are not tiny");
        assert!(!verdict(128, 1, Facts { churns: false, ..CHURNS }));
    }

    #[test]
    fn a_tag_earns_spans_by_its_size_later_for_larger_blocks() {
        for (size, bytes) in [(8, 4 << 20), (512, 8 << 20), (100_000, 16 << 20)] {
            let holding = |charged_bytes| verdict(size, 16, Facts { churns: false, charged_bytes });
            assert!(holding(bytes) && !holding(bytes - 1));
        }
    }
}

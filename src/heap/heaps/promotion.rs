//! Which tags get dedicated spans, and for which classes. This is policy alone, and docs/resident.md
//! gives its rules as users see them.
//!
//! Dedicated spans need no labels, so their blocks are quicker. But each has spare room, and tags that
//! take turns would spread neighbouring blocks over many of them. So a tag that holds little gets them
//! only if it leads. Only slow calls are looked at: one comes with each batch of free blocks and
//! with each credit.

use crate::os::Solo;
use crate::tracker::TagId;

/// A heap has at most this many current spans that are dedicated, besides those of `untagged`. That
/// bounds what it can waste on nearly empty spans, however many tags there are.
pub(super) const MAX_DEDICATED: u32 = 512;
/// A class is considered after this many slow calls.
pub(super) const BUSY: u8 = 4;
/// A tag that holds this much can afford a span's spare room. Its pages then go back when its blocks
/// do, whatever other tags keep.
const LARGE_TAG: u64 = 16 << 20;

/// Whether the tag can have dedicated spans at all.
#[inline(always)]
pub(super) fn is_eligible(tag: TagId) -> bool {
    // A transient tag's account ends whenever a thread leaves it. A hardened build needs labels.
    !tag.is_transient() && !tag.is_nmt() && !cfg!(feature = "hardened")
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
    pub(super) fn has_earned(&self, tag: TagId, charged_bytes: u64) -> bool {
        let leads = self.leader.get() == tag.bits() && self.lead.get() == SURE;
        leads || charged_bytes >= LARGE_TAG
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The verdict on the first of `tags` tags, after they have taken turns.
    fn verdict(tags: u32, charged_bytes: u64) -> bool {
        let (promotion, tag) = (Promotion::new(), |turn| TagId::from_bits(10 + turn % tags));
        (0..=100 * tags).for_each(|turn| promotion.note(tag(turn)));
        promotion.has_earned(tag(0), charged_bytes)
    }

    #[test]
    fn a_tag_earns_spans_by_leading() {
        assert!(verdict(3, 0));
        assert!(!verdict(5, 0), "a fifth of the calls is no lead");
    }

    #[test]
    fn a_tag_earns_spans_by_its_size() {
        assert!(verdict(16, 16 << 20) && !verdict(16, (16 << 20) - 1));
    }
}

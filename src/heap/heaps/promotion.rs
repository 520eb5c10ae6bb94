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

/// A class is considered after this many slow calls.
pub(super) const BUSY: u8 = 4;
/// Up to this size a label is a large part of a block's cost.
const TINY: usize = 128;

/// A tag that holds this much can afford a span's spare room, of which larger blocks leave more. Its
/// pages then go back when its blocks do, whatever other tags keep.
fn large_tag(class: Class) -> u64 {
    (class.size() as u64 * (16 << 10)).clamp(4 << 20, 16 << 20)
}

/// A tag gets no further span once its heap's current ones make this many bytes, besides those of
/// `untagged`. `share` is the part of the tag's bytes that this heap's thread allocated.
///
/// Tags that serve long requests all lead and grow in turn, and hold nothing in between. This bounds
/// what their empty spans waste, however many tags there are.
pub(super) fn room(share: u64) -> u64 {
    (share / 2).clamp(4 << 20, 32 << 20)
}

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
    /// The tag that may be making over a quarter of the slow calls for tiny shared blocks.
    leader: Solo<u32>,
    lead: Solo<u8>,
}

impl Promotion {
    pub(super) const fn new() -> Promotion {
        Promotion { leader: Solo::<u32>::new(0), lead: Solo::<u8>::new(0) }
    }

    /// Notes that `tag` took a shared block in a slow call.
    #[inline]
    pub(super) fn note(&self, tag: TagId, class: Class) {
        // Larger blocks make many more slow calls, and would give any long request the lead.
        if class.size() > TINY {
            return;
        }
        if self.lead.get() == 0 {
            self.leader.set(tag.bits());
        }
        let evidence = if self.leader.get() == tag.bits() { 3 } else { -1 };
        self.lead.set(self.lead.get().saturating_add_signed(evidence).min(SURE));
    }

    /// Whether a busy class of `tag`, which holds `bytes`, has earned dedicated spans.
    pub(super) fn has_earned(&self, tag: TagId, class: Class, bytes: u64) -> bool {
        let leads = self.leader.get() == tag.bits() && self.lead.get() == SURE;
        leads && class.size() <= TINY || bytes >= large_tag(class)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::alloc::Layout;

    /// The verdict on the first of `tags` tags, after they have taken turns.
    fn verdict(size: usize, tags: u32, bytes: u64) -> bool {
        let class = Class::of(Layout::from_size_align(size, 8).unwrap()).unwrap();
        let (promotion, tag) = (Promotion::new(), |turn| TagId::from_bits(10 + turn % tags));
        (0..=100 * tags).for_each(|turn| promotion.note(tag(turn), class));
        promotion.has_earned(tag(0), class, bytes)
    }

    #[test]
    fn tiny_blocks_earn_spans_by_leading() {
        assert!(verdict(128, 3, 0));
        assert!(!verdict(128, 5, 0), "a fifth of the calls is no lead");
        assert!(!verdict(160, 1, 0), "the blocks are not tiny");
    }

    #[test]
    fn a_lead_is_won_and_spent_only_on_tiny_blocks() {
        let class = |size| Class::of(Layout::from_size_align(size, 8).unwrap()).unwrap();
        let (promotion, tag) = (Promotion::new(), TagId::from_bits(10));
        (0..100).for_each(|_| promotion.note(tag, class(160)));
        assert!(!promotion.has_earned(tag, class(128), 0));
        (0..100).for_each(|_| promotion.note(tag, class(128)));
        assert!(promotion.has_earned(tag, class(128), 0));
        assert!(!promotion.has_earned(tag, class(160), 0));
    }

    #[test]
    fn a_tag_earns_spans_by_its_size_later_for_larger_blocks() {
        for (size, bytes) in [(8, 4 << 20), (512, 8 << 20), (100_000, 16 << 20)] {
            assert!(verdict(size, 16, bytes) && !verdict(size, 16, bytes - 1));
        }
    }
}

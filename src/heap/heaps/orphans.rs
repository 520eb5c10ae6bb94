//! Freeing the blocks of a transient tag that has closed, as a response outlives its request.
//!
//! They count for the tag's heir, so the thread counts them in its account for that. The closed tag's
//! id must hear of them too, or it would never be used again. That takes locks, and can wait until the
//! thread comes to another tag's blocks.

use crate::os::Solo;
use crate::tracker::{TagId, tags, zeroable};

/// Only the heap's thread uses it.
pub(super) struct Orphans {
    /// The closed tag whose blocks were freed last. While `weight` is owed, no other tag gets its id.
    tag: Solo<u32>,
    heir: Solo<u32>,
    /// The bytes and blocks that were freed, added up, as the id's slot counts what still carries it.
    weight: Solo<u64>,
}

zeroable!(Orphans { tag, heir, weight });

impl Orphans {
    pub(super) const fn new() -> Orphans {
        Orphans { tag: Solo::<u32>::new(0), heir: Solo::<u32>::new(0), weight: Solo::<u64>::new(0) }
    }

    /// The lasting tag that a block with `id` counts for, if that is known here.
    #[inline(always)]
    pub(super) fn heir_of(&self, id: TagId) -> Option<TagId> {
        (self.tag.get() == id.bits()).then(|| TagId::from_bits(self.heir.get()))
    }

    /// Turns to the blocks of `id`, one of which the caller is about to `note`.
    #[inline]
    pub(super) fn adopt(&self, id: TagId, heir: TagId) {
        if self.tag.get() != id.bits() {
            self.release();
            self.tag.set(id.bits());
            self.heir.set(heir.bits());
        }
    }

    /// A block in a shared span has been counted for the heir.
    #[inline(always)]
    pub(super) fn note(&self, size: usize) {
        self.weight.add(size as u64 + 1);
    }

    /// Tells the closed tag's id what it is owed. No lock may be held.
    pub(super) fn release(&self) {
        if self.weight.get() != 0 {
            tags::release_id(TagId::from_bits(self.tag.get()), self.weight.get());
        }
        [&self.tag, &self.heir].iter().for_each(|id| id.set(TagId::NONE.bits()));
        self.weight.set(0);
    }
}

//! Whose blocks a span holds, and the mark by which a free learns that.

use super::class::Class;
use crate::tracker::TagId;

/// Transient tags share spans only with each other. Otherwise a few lasting blocks would pin all the
/// pages that a request had filled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Lasting,
    Transient,
}

impl Lifetime {
    #[inline(always)]
    pub(crate) fn of(tag: TagId) -> Lifetime {
        if tag.is_transient() { Lifetime::Transient } else { Lifetime::Lasting }
    }
}

/// Whose blocks a span holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenant {
    /// One lasting tag's. The whole span counts for it.
    Tag(TagId),
    /// Any tags', each block with a label. Only the blocks in use count for them.
    Shared(Lifetime),
}

impl Tenant {
    /// Shared spans go by the ids of two tags that never allocate.
    pub(crate) fn bits(self) -> u16 {
        let id = match self {
            Tenant::Tag(tag) => tag,
            Tenant::Shared(Lifetime::Lasting) => TagId::HEAP,
            Tenant::Shared(Lifetime::Transient) => TagId::METADATA,
        };
        id.bits() as u16
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u16) -> Tenant {
        match TagId::from_bits(bits.into()) {
            TagId::HEAP => Tenant::Shared(Lifetime::Lasting),
            TagId::METADATA => Tenant::Shared(Lifetime::Transient),
            tag => Tenant::Tag(tag),
        }
    }

    #[inline(always)]
    pub(crate) fn is_shared(self) -> bool {
        matches!(self, Tenant::Shared(_))
    }
}

/// What the page map says of each slice of a span: a number for its tenant, plus its class. It is
/// zero outside spans, and changes only while the span has no block in use.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Mark(pub(crate) u32);

const CLASSES: u32 = 1 << 8;

impl Mark {
    /// No span has this mark for any class.
    pub(crate) const NOBODYS: Mark = Mark(1 << 31);

    /// The mark of the tenant's first class.
    #[inline(always)]
    pub(crate) fn of(tenant: Tenant) -> Mark {
        Mark(u32::from(tenant.bits()) * CLASSES)
    }

    pub(super) fn new(tenant: Tenant, class: Class) -> Mark {
        Mark(Mark::of(tenant).0 + u32::from(class.bits()))
    }

    /// The mark and the class of the span at any address, if there is one.
    #[cfg(feature = "malloc")]
    #[inline(always)]
    pub(crate) fn at(address: usize) -> Option<(Mark, Class)> {
        let mark = crate::heap::pages::page_map::Place::find(address)?.mark().get();
        Class::numbered(mark % CLASSES).filter(|_| mark != 0).map(|class| (Mark(mark), class))
    }

    /// The class, if the span has the same tenant as `first`.
    #[inline(always)]
    pub(crate) fn class_under(self, first: Mark) -> Option<Class> {
        Class::numbered(self.0.wrapping_sub(first.0))
    }

    /// The class and the tags' lifetime, if the span is shared and one slice long.
    #[inline(always)]
    pub(crate) fn small_shared(self) -> Option<(Class, Lifetime)> {
        // The two numbers for shared spans differ only in their lowest bit.
        static_assertions::const_assert!(
            TagId::HEAP.bits() ^ TagId::METADATA.bits() == 1 && TagId::HEAP.bits() & 1 == 0
        );
        let class =
            Class::small_numbered((self.0 & !CLASSES).wrapping_sub(TagId::HEAP.bits() * CLASSES))?;
        Some((class, if self.0 & CLASSES == 0 { Lifetime::Lasting } else { Lifetime::Transient }))
    }

    /// The tag of a dedicated span. For any other slice it is one that never allocates.
    #[inline(always)]
    pub(crate) fn tag(self) -> TagId {
        TagId::from_bits(self.0 / CLASSES)
    }
}

crate::tracker::layout! {
    .with(Key::MarkClasses, CLASSES as usize)
    .with(Key::MarkShared, TagId::HEAP.bits() as usize)
    .with(Key::MarkSharedTransient, TagId::METADATA.bits() as usize)
}

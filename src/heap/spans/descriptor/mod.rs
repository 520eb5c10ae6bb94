//! The descriptor of a slice. It is read as a [`Content`], whose cases give its fields their meaning.

#![allow(unsafe_code)]

mod checks;
mod flow;
mod locked;
mod own;
mod single;
mod span;

pub(crate) use locked::LockedSpan;
pub(crate) use own::OwnSpan;
pub(crate) use single::Single;
pub(crate) use span::{Home, Span};

use super::{FreeList, LabelCell, Role};
use crate::heap::pages::{SLICE, page_map};
use crate::os::atomic::AtomicU64;
use crate::os::{Solo, require};
use crate::tracker::zeroable;

/// What starts in a slice, or for a span, what the slice is a part of.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Free,
    /// A span that holds one tag's blocks.
    Dedicated(Span),
    /// A span that holds any tag's blocks, each with a label.
    Shared(Span),
    /// One block in a run of an arena.
    Large(Single),
    /// One block in a mapping of its own.
    Huge(Single),
}

// The values of `state`. A span has `SPAN` plus the number of its role.
const FREE: u8 = 0;
/// A later slice of a span, whose `start` leads to the first.
const FOLLOWER: u8 = 1;
const LARGE: u8 = 2;
const HUGE: u8 = 3;
const SPAN: u8 = 4;

/// Added to `heap` if the span is shared.
const SHARED: usize = 1;
/// Added to [`SHARED`] if the class is not small, so that the span may have several slices.
const BULKY: usize = 2;

/// Zeroes describe a free slice. `single.rs` says what the fields mean for a large or huge block.
#[repr(C, align(64))]
pub(crate) struct Descriptor {
    /// The addresses of the span's heap and account, or zeroes. Written under that heap's lock.
    heap: Solo<usize>,
    account: Solo<usize>,
    /// The blocks that the heap's thread has freed. Changed through an [`OwnSpan`].
    local: FreeList,
    /// The blocks that other threads have freed. `flow.rs` has the layout.
    remote: AtomicU64,
    /// The neighbours in two lists. Written under the heap's lock.
    links: [[Solo<u32>; 2]; 2],
    /// The label of all its blocks, or a shared span's stride.
    label: LabelCell,
    /// The number of the first slice.
    start: Solo<u32>,
    /// These two are written through an [`OwnSpan`].
    used: Solo<u16>,
    unlinked: Solo<u16>,
    /// The class, and a flag that is cleared through an [`OwnSpan`].
    class: Solo<u8>,
    /// Written under the heap's lock, as is the epoch in which it last was.
    state: Solo<u8>,
    since: Solo<u8>,
    /// How many 4 KiB pages were purged around the span's survivors.
    purged_pages: Solo<u8>,
}

zeroable!(Descriptor {
    heap,
    account,
    local,
    remote,
    links,
    label,
    start,
    used,
    unlinked,
    class,
    state,
    since,
    purged_pages
});
static_assertions::const_assert_eq!(size_of::<Descriptor>(), page_map::DESCRIPTOR);
static_assertions::const_assert_eq!(align_of::<Descriptor>(), page_map::DESCRIPTOR);

// SAFETY: the size and alignment are asserted above, and this is the trait's only implementation.
unsafe impl page_map::Entry for Descriptor {}

impl Content {
    /// For any address. Unless the caller holds a block there, it may be out of date at once.
    pub(crate) fn at(address: usize) -> Content {
        page_map::find::<Descriptor>(address).map_or(Content::Free, Descriptor::content)
    }

    /// The size of the blocks, if a span starts in the slice of `address`. Otherwise it is any
    /// number, or `None` for an address that has no descriptor.
    #[cfg(feature = "malloc")]
    #[inline(always)]
    pub(crate) fn size_if_span(address: usize) -> Option<usize> {
        page_map::find(address).map(|descriptor| Span(descriptor).class().size())
    }
}

impl Descriptor {
    #[inline(always)]
    pub(crate) fn content(&'static self) -> Content {
        // Pairs with `set_state`: a reader that holds no block sees the fields as they were set up.
        let (first, state) = match self.state.acquire() {
            FOLLOWER => self.leader(),
            state => (self, state),
        };
        match state {
            FREE | FOLLOWER => Content::Free,
            LARGE => Content::Large(Single(first)),
            HUGE => Content::Huge(Single(first)),
            _ if Span(first).is_shared() => Content::Shared(Span(first)),
            _ => Content::Dedicated(Span(first)),
        }
    }

    /// The span that the slice is a part of, for a caller that holds one of its blocks.
    #[inline(always)]
    pub(super) fn span(&'static self) -> Span {
        Span(if self.state.get() == FOLLOWER { self.leader().0 } else { self })
    }

    #[inline]
    fn leader(&'static self) -> (&'static Descriptor, u8) {
        let first = page_map::find(self.start.get() as usize * SLICE).unwrap_or(self);
        (first, first.state.acquire())
    }

    fn set_state(&self, state: u8) {
        // Pairs with `content`.
        self.state.release(state);
    }

    fn role(&self) -> Role {
        let number = self.state.get().wrapping_sub(SPAN);
        Role::ALL.get(usize::from(number)).copied().unwrap_or(Role::InTransit)
    }

    /// The span that starts here, if it is a shared one of a small class.
    #[inline(always)]
    pub(crate) fn small_shared(&'static self) -> Option<Span> {
        (self.heap.get() & (SHARED | BULKY) == SHARED).then_some(Span(self))
    }

    // Each of the next three is one comparison, for the fast path of a free.

    /// The span that starts here, if it is dedicated to the account at that address.
    #[inline(always)]
    pub(crate) fn dedicated_to(&'static self, account: usize) -> Option<Span> {
        require!(account == self: Descriptor.account, { return None });
        Some(Span(self))
    }

    /// The span that starts here, if it is a dedicated one of the heap at that address.
    #[inline(always)]
    pub(crate) fn dedicated_in(&'static self, heap: usize) -> Option<Span> {
        require!(heap == self: Descriptor.heap, { return None });
        Some(Span(self))
    }

    /// The span that starts here, if it is a shared one of a small class, of the heap at that address.
    #[inline(always)]
    pub(crate) fn small_shared_in(&'static self, heap: usize) -> Option<Span> {
        self.dedicated_in(heap + SHARED)
    }
}

crate::tracker::layout! {
    .with(Key::DescriptorState, offset_of!(Descriptor, state))
    .with(Key::StateLarge, LARGE as usize)
    .with(Key::StateFirstSpan, SPAN as usize)
    .with(Key::DescriptorLabel, offset_of!(Descriptor, label))
    .with(Key::LargeOffset, offset_of!(Descriptor, used))
    .with(Key::LargeLen, offset_of!(Descriptor, remote))
    .with(Key::SpanClass, offset_of!(Descriptor, class))
    .with(Key::SpanClassMask, !span::PRISTINE as usize)
    .with(Key::SpanFlags, offset_of!(Descriptor, heap))
    .with(Key::SpanSharedFlag, SHARED)
    .with(Key::SpanUnlinked, offset_of!(Descriptor, unlinked))
}

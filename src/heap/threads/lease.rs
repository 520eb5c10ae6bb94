//! Which tenure of a heap a guard belongs to.

use crate::tracker::TagId;

/// Changes whenever the thread gives up a heap, which makes the guards that remain stale.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Lease(u64);

/// Set in the thread's lease while it is kept off the fast paths, so that no ticket equals it.
const DIVERTED: u64 = 1;
const BORROWED: u64 = 2;
const UNSERVED: u64 = 4;
const STEP: u64 = 8;
/// The bits from here on hold a tag's id, of which there are fewer than 2^28.
const TAG_SHIFT: u32 = 36;

impl Lease {
    pub(super) const FIRST: Lease = Lease(DIVERTED);

    pub(super) fn next(self) -> Lease {
        Lease((self.0 + STEP) % (1 << TAG_SHIFT))
    }

    #[inline(always)]
    pub(super) fn is_diverted(self) -> bool {
        self.0 & DIVERTED != 0
    }

    #[inline(always)]
    pub(super) fn diverted(self, is_diverted: bool) -> Lease {
        Lease(self.0 & !DIVERTED | u64::from(is_diverted))
    }
}

/// What a guard must know when it is dropped.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub lease: Lease,
    /// The heap was borrowed after the thread's exit, and goes back with the guard.
    pub is_borrowed: bool,
    /// The guard's tag got no account, and displaced this one as the tag that the thread waits for.
    /// The guard has the reference to it.
    pub displaced: Option<TagId>,
}

/// [`Terms`] in one word, so that a guard fits two registers and its usual drop is one comparison.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Ticket(u64);

impl Ticket {
    /// For a guard that does nothing.
    pub(super) const INERT: Ticket = Ticket(u64::MAX);

    /// For a thread that is not diverted, and a guard with no special terms.
    #[inline(always)]
    pub(super) fn plain(lease: Lease) -> Ticket {
        Ticket(lease.0)
    }

    #[inline(always)]
    pub(super) fn is_plain(self, lease: Lease) -> bool {
        self.0 == lease.0
    }

    pub(super) fn new(terms: Terms) -> Ticket {
        let displaced =
            terms.displaced.map_or(0, |it| UNSERVED | u64::from(it.bits()) << TAG_SHIFT);
        Ticket(
            terms.lease.diverted(false).0
                | if terms.is_borrowed { BORROWED } else { 0 }
                | displaced,
        )
    }

    pub(super) fn terms(self) -> Option<Terms> {
        (self.0 != Ticket::INERT.0).then(|| Terms {
            lease: Lease(self.0 % (1 << TAG_SHIFT) / STEP * STEP),
            is_borrowed: self.0 & BORROWED != 0,
            displaced: (self.0 & UNSERVED != 0)
                .then(|| TagId::from_bits((self.0 >> TAG_SHIFT) as u32)),
        })
    }
}

//! Which thread, and which of its tenures of a heap, a guard belongs to.
//!
//! A guard is not `Send`, but a stackful coroutine can carry one to another thread all the same.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// No two threads have the same one, and a thread gets another whenever it gives up a heap. A guard
/// from any other lease does nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Lease(u64);

/// Set in the thread's lease while it is kept off the fast paths, so that no ticket equals it.
const DIVERTED: u64 = 1;
const BORROWED: u64 = 2;
const STARVED: u64 = 4;
const STEP: u64 = 8;

impl Lease {
    /// That of a thread which has made no guard yet, and has no heap.
    pub(super) const NONE: Lease = Lease(DIVERTED);

    /// This one, or in place of `NONE` a new one.
    pub(super) fn or_new(self) -> Lease {
        /// It only tells leases apart, so nothing needs ordering.
        static NEXT: AtomicU64 = AtomicU64::new(STEP);
        if self == Lease::NONE { Lease(NEXT.fetch_add(STEP, Relaxed) | DIVERTED) } else { self }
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
    /// The previous tag had no account, so the guard has a reference to it in place of a hold.
    pub was_starved: bool,
}

/// [`Terms`] in one word, so that a guard fits two registers and its usual drop is one comparison.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Ticket(u64);

impl Ticket {
    /// For a guard that does nothing. No thread has this lease.
    pub(super) const INERT: Ticket = Ticket(u64::MAX / STEP * STEP);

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
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(terms.is_borrowed, BORROWED) | flag(terms.was_starved, STARVED);
        Ticket(terms.lease.diverted(false).0 | flags)
    }

    pub(super) fn terms(self) -> Terms {
        Terms {
            lease: Lease(self.0 / STEP * STEP),
            is_borrowed: self.0 & BORROWED != 0,
            was_starved: self.0 & STARVED != 0,
        }
    }
}

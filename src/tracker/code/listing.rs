//! The bytes and the source lines of a piece of code, which a jitdump needs.
//!
//! They are on the heap. The allocator removes code when its memory goes, and cannot free anything
//! then. So it only *retires* the listing, and the next change to the code map frees it.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The code from `offset` to the next line's comes from this line of source.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SourceLine {
    pub offset: usize,
    pub file: Arc<str>,
    pub line: u32,
}

/// The parts of a piece that have no bound on their size, and so are on the heap.
pub(crate) struct Listing {
    /// The code as it was when it was added, if anybody wanted it then.
    pub bytes: Option<Box<[u8]>>,
    pub lines: Box<[SourceLine]>,
    next_retired: AtomicPtr<Listing>,
}

impl Listing {
    pub(crate) fn new(bytes: Option<Box<[u8]>>, lines: Box<[SourceLine]>) -> Arc<Listing> {
        Arc::new(Listing { bytes, lines, next_retired: AtomicPtr::default() })
    }
}

/// The code map's reference to a listing, as a pointer that can be copied. A copy is valid only until
/// the space lock is released, or `retire` is called.
#[derive(Clone, Copy)]
pub(crate) struct HeldListing(*const Listing);

// SAFETY: it stands for an `Arc<Listing>`, which is `Send`.
unsafe impl Send for HeldListing where Arc<Listing>: Send {}

/// The listings of code that has gone.
static RETIRED: AtomicPtr<Listing> = AtomicPtr::new(ptr::null_mut());

impl HeldListing {
    /// Takes the reference out of `listing`, if it has one.
    pub(in crate::tracker) fn take(listing: &mut Option<Arc<Listing>>) -> Option<HeldListing> {
        listing.take().map(|listing| HeldListing(Arc::into_raw(listing)))
    }

    /// # Safety
    /// It has not been retired.
    pub(in crate::tracker) unsafe fn share(self) -> Arc<Listing> {
        // SAFETY: the pointer is from `Arc::into_raw`, and only retiring gives that reference up.
        unsafe {
            Arc::increment_strong_count(self.0);
            Arc::from_raw(self.0)
        }
    }

    /// Leaves the reference for [`free_retired`].
    ///
    /// # Safety
    /// Neither this copy nor any other has been retired.
    pub(in crate::tracker) unsafe fn retire(self) {
        // SAFETY: the reference from `take` keeps the listing until the update below succeeds.
        let link = unsafe { &(*self.0).next_retired };
        // `Release` pairs with the swap in `free_retired`.
        let _ = RETIRED.fetch_update(Release, Relaxed, |next| {
            link.store(next, Relaxed);
            Some(self.0.cast_mut())
        });
    }
}

/// Frees the listings of code that has gone. It runs under none of the allocator's locks.
pub(crate) fn free_retired() {
    // `Acquire` pairs with the update in `retire`.
    let mut next = RETIRED.swap(ptr::null_mut(), Acquire);
    while !next.is_null() {
        // SAFETY: `retire` left one reference with each member of the list, which is now ours alone.
        let listing = unsafe { Arc::from_raw(next) };
        next = listing.next_retired.load(Relaxed);
    }
}

//! Giving memory back: on request, as time passes, and when the system has no more.

use crate::heap::pages::{self, PAGES};
use crate::heap::spans::{Heap, roster};
use crate::heap::thread;
use crate::os::Link;
use crate::tracker::TagId;
use crate::tracker::events::ResetReason;

/// Is asked when the system has refused a block and a trim did not help, under none of the allocator's
/// locks. It may sleep, but must not allocate. If it returns true, the heap tries again.
pub(crate) static ON_REFUSAL: Link<fn() -> bool> = Link::none();

/// Gives free pages back to the operating system now, with the empty spans that threads keep.
///
/// Each other live thread may keep the one span that it is allocating from, for each tag and size
/// class. It takes time in proportion to the heap.
pub fn trim() {
    trim_for(ResetReason::Trim);
}

fn trim_for(reason: ResetReason) {
    thread().reset_cache(reason);
    roster::all().for_each(Heap::sweep);
    PAGES.lock().trim();
}

/// Gives back what has been idle for about three seconds. Call it about once a second.
///
/// It also takes every heap's spare spans: a heap that still cycles soon earns them again.
pub(crate) fn decay() {
    if pages::is_decay_due() && pages::decay() {
        roster::all().for_each(Heap::retire_spares);
    }
}

/// Makes room after the system refused `size` bytes, unless all that the heap has would not help.
#[cold]
pub(super) fn relieve(size: usize) -> bool {
    let may_help = size / 4 <= PAGES.lock().reserved();
    if may_help {
        trim_for(ResetReason::OutOfMemory);
    }
    may_help
}

/// What a thread does now and then, after a call for `tag`. It can change any tag's committed bytes,
/// so a reader's calls leave it out.
#[inline]
pub(super) fn chores(heap: &Heap, tag: TagId) {
    if tag.is_nmt() {
        return;
    }
    heap.calls.add(1);
    if !heap.calls.get().is_multiple_of(16) {
        return;
    }
    decay();
    if heap.promotion.is_reset_due() {
        thread().reset_cache(ResetReason::Crowded);
    }
}

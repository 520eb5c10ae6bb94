//! Reads the stack that the thread is running on, and refuses every other address.
//!
//! `pthread_getattr_np` would give the bounds, but it locks and calls `malloc`. The top is known
//! without it: the C library puts a thread's descriptor right above its stack, and the kernel puts
//! the auxiliary data right above the main thread's. A stack pointer is on that stack if no guard
//! page or gap lies between the two, which the kernel is asked once for each page that a thread
//! has ever sampled from.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;

use super::registers;
use crate::os;

/// No supported system has smaller pages.
const PAGE: usize = 4096;
/// A stack pointer further than this below the top is taken to be on another stack.
const DEEPEST: usize = 256 << 20;

/// What a thread has learnt about its own stack.
#[derive(Clone, Copy)]
struct Known {
    /// No frame lies above this. Zero until the thread's first walk or fork.
    top: usize,
    /// Everything from here to `top` is readable.
    readable_from: usize,
    /// The stack does not reach below this.
    floor: usize,
}

thread_local! {
    // Constant and without `Drop`, so it works at any point in a thread's life.
    static KNOWN: Cell<Known> = const { Cell::new(Known { top: 0, readable_from: 0, floor: 0 }) };
}

/// The memory that one walk may read.
pub(super) enum Stack {
    /// The part of the thread's own stack that is in use.
    Own(Range<usize>),
    /// A coroutine's stack or the like, whose end nobody can tell us. Only the slots that unwind
    /// tables name are read, after checking their page.
    Foreign { checked_page: Option<usize> },
}

impl Stack {
    /// The stack that holds the callers of the running function, whose stack pointer is `sp`.
    pub(super) fn above(sp: usize) -> Stack {
        let mut known = known();
        if (known.floor..known.readable_from).contains(&sp) {
            // Upwards, because a probe just below the main thread's stack would make it grow.
            let start = sp & !(PAGE - 1);
            let mut pages = (start..known.readable_from).step_by(PAGE);
            match pages.find(|&page| !is_readable(page)) {
                Some(gap) => known.floor = gap + PAGE,
                None => known.readable_from = start,
            }
        }
        KNOWN.set(known);
        if (known.readable_from..known.top).contains(&sp) {
            Stack::Own(sp..known.top)
        } else {
            Stack::Foreign { checked_page: None }
        }
    }

    /// Whether [`read`](Self::read) can tell a wrong guess from a slot of this stack.
    pub(super) fn is_bounded(&self) -> bool {
        matches!(self, Stack::Own(_))
    }

    #[inline]
    pub(super) fn read(&mut self, address: usize) -> Option<usize> {
        let allowed = address.is_multiple_of(size_of::<usize>())
            && match self {
                Stack::Own(in_use) => in_use.contains(&address),
                Stack::Foreign { checked_page } => {
                    let page = address & !(PAGE - 1);
                    if *checked_page != Some(page) {
                        *checked_page = is_readable(page).then_some(page);
                    }
                    checked_page.is_some()
                }
            };
        // SAFETY: an aligned word lies within one page. That page was found readable, and stays so
        // because it holds frames of calls that this thread has yet to return from.
        allowed.then(|| unsafe { registers::load(address) })
    }
}

fn known() -> Known {
    if KNOWN.get().top == 0 {
        let top = os::top_of_own_stack();
        KNOWN.set(Known { top, readable_from: top, floor: top.saturating_sub(DEEPEST) });
    }
    KNOWN.get()
}

/// In the child of a `fork` any thread has the main thread's id, so it learns its top beforehand.
pub(in crate::profile::collect) fn before_fork() {
    known();
}

/// Has the kernel read a word, so that a bad address is an error and not a fault.
#[cold]
fn is_readable(page: usize) -> bool {
    os::holds(page, 0).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_frames_in_use_can_be_read() {
        let slot = std::hint::black_box([0x5eed_usize; 2]);
        let at = slot.as_ptr().expose_provenance();
        let elsewhere = Box::new(1_usize);
        let mut stack = Stack::above(at);
        assert_eq!(stack.read(at + 8), Some(0x5eed));
        let heap = (&raw const *elsewhere).addr();
        for refused in [0, at - 8, at + 1, heap, KNOWN.get().top + 8, usize::MAX - 7] {
            assert_eq!(stack.read(refused), None, "{refused:#x}");
        }
    }

    #[test]
    fn another_threads_stack_is_not_taken_for_ours() {
        let slot = 0_usize;
        let outer = (&raw const slot).addr();
        let inner = std::thread::spawn(move || {
            assert!(!Stack::above(outer).is_bounded());
            let slot = 0_usize;
            (&raw const slot).addr()
        });
        assert!(!Stack::above(inner.join().unwrap()).is_bounded());
        assert!(Stack::above(outer).is_bounded());
    }

    #[test]
    fn an_unmapped_page_is_refused_and_errno_is_kept() {
        std::fs::metadata("").unwrap_err();
        assert_eq!(Stack::Foreign { checked_page: None }.read(8), None);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
    }
}

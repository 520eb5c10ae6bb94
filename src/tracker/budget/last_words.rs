//! Naming the limit when a refusal inside `fallible` ends in an abort.
//!
//! The allocator cannot tell `try_reserve` from `push`, and stable Rust has no hook between the null
//! pointer and the abort. So a refusal is only kept until `fallible` ends, and the abort writes it.

use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{self, Line};
use crate::tracker::overrun::Overrun;
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// How many threads keep a refusal. A thread needs to see only its own addition, which it does under
/// any ordering.
static KEEPERS: AtomicU32 = AtomicU32::new(0);

// A destructor would make the first use allocate.
os::thread_local! {
    static KEPT: Cell<Option<ManuallyDrop<Overrun>>> = const { Cell::new(None) };
}

/// Keeps a refusal until [`dismiss`]. Call it under no lock.
#[cold]
pub(crate) fn prepare(why: Overrun) {
    static SPEAK: fn() = speak;
    dismiss();
    KEEPERS.fetch_add(1, Relaxed);
    KEPT.with(|kept| kept.set(Some(ManuallyDrop::new(why))));
    os::watch_abort(&SPEAK);
}

/// Forgets this thread's refusal, which its caller has survived. Call it under no lock.
#[inline(always)]
pub(crate) fn dismiss() {
    if KEEPERS.load(Relaxed) != 0 {
        dismiss_any();
    }
}

// Not inlined, since a coroutine's next call may be on another thread.
#[cold]
#[inline(never)]
fn dismiss_any() {
    if let Some(kept) = KEPT.with(Cell::take) {
        KEEPERS.fetch_sub(1, Relaxed);
        os::stop_watching_abort();
        drop(ManuallyDrop::into_inner(kept));
    }
}

/// It runs in a signal handler, so it takes no lock and leaks the handle.
fn speak() {
    // In a loaded library, a thread's first use of a thread-local may call malloc.
    if KEEPERS.load(Relaxed) == 0 {
        return;
    }
    // No size is named: a backtrace of the failure allocates, and may be what was refused last.
    if let Some(why) = KEPT.with(Cell::take).as_deref() {
        let mut line = Line::<512>::new();
        line.add(format_args!("nmt: aborting after a refusal inside `fallible`: {why}\n"));
        os::write_stderr(line.as_str());
    }
}

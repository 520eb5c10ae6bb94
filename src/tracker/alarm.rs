//! Last words: what is written, without allocating, on a fatal limit or a refusal from the system.

use super::holders::{self, Summary};
use super::nodes::{Node, builtin};
use super::notices::{self, Notice};
use super::observer;
use super::overrun::{Overrun, Refusal};
use super::tags::Tag;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU8, AtomicU64};
use crate::os::units::Bytes;
use crate::os::{self, Errno, Link};

/// What raised the alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The process aborts next.
    FatalLimit,
    /// The allocation returns null next, on which most callers abort.
    SystemRefusal,
}

/// Is told of each alarm and of the subtree that it is about, inside the allocator but under none of
/// its locks. It must not allocate.
pub(crate) static LISTENER: Link<fn(Cause, &str, &'static Node)> = Link::none();

// These three guard no other data, so their accesses are relaxed.
static QUIET: AtomicU8 = AtomicU8::new(0);
static WRITTEN: AtomicU8 = AtomicU8::new(0);
pub(super) static SYSTEM_REFUSALS: AtomicU64 = AtomicU64::new(0);

/// Sets whether a summary goes to stderr the first time that the operating system refuses the heap
/// memory. It does by default.
pub fn set_oom_summary(enabled: bool) {
    QUIET.store(u8::from(!enabled), Relaxed);
}

/// How many allocations have failed because the system gave no memory.
pub(crate) fn system_refusals() -> u64 {
    SYSTEM_REFUSALS.load(Relaxed)
}

/// Reports that `bytes` for `asker` pass the fatal limit of `limited`, and aborts.
#[cold]
#[inline(never)]
pub(super) fn fatal(asker: &'static Node, bytes: u64, limited: &'static Node, why: &Overrun) -> ! {
    let mut summary = Summary::new();
    summary.add(format_args!("nmt: aborting: {why}"));
    if bytes > 0 {
        let excess = why.charged_bytes.saturating_add(bytes).saturating_sub(why.limit_bytes);
        let (asker, bytes, excess) = (Tag::of(asker.id()), Bytes(bytes), Bytes(excess));
        summary
            .add(format_args!("; `{asker}` asked for {bytes} more, which passes it by {excess}"));
    }
    holders::list(&mut summary, limited, false);
    os::write_stderr(summary.as_str());
    if let Some(listener) = LISTENER.get() {
        listener(Cause::FatalLimit, summary.as_str(), limited);
    }
    // Naming takes longest, and the kernel may be about to kill the process.
    observer::notify(|it| (it.last_words)(limited));
    std::process::abort()
}

/// Reports that the system refused an allocation. It takes the registry's lock and later ones.
#[cold]
#[inline(never)]
pub(crate) fn refused(asker: &'static Node, size: usize, errno: Errno) {
    SYSTEM_REFUSALS.fetch_add(1, Relaxed);
    Refusal::set_latest(None);
    notices::emit(Notice::Failure { node: asker, size, over_budget: false });
    let to_stderr = QUIET.load(Relaxed) == 0 && WRITTEN.swap(1, Relaxed) == 0;
    let listener = LISTENER.get();
    if !to_stderr && listener.is_none() {
        return;
    }
    let mut summary = Summary::new();
    let why = if errno == Errno::NO_MEMORY { "out of memory or address space, " } else { "" };
    summary.add(format_args!(
        "nmt: `{}` asked for {}, and the operating system refused ({why}errno {})",
        Tag::of(asker.id()),
        Bytes(size as u64),
        errno.0
    ));
    holders::list(&mut summary, &builtin::PROCESS, true);
    if to_stderr {
        os::write_stderr(summary.as_str());
    }
    if let Some(listener) = listener {
        listener(Cause::SystemRefusal, summary.as_str(), &builtin::PROCESS);
    }
    if to_stderr {
        observer::notify(|it| (it.last_words)(&builtin::PROCESS));
    }
}

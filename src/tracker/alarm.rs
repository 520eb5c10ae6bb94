//! Last words: what is written, without allocating, on a fatal limit or a refusal from the system.

use std::time::Duration;

use nmt_model::text::Bytes;

use super::holders::{self, Summary};
use super::nodes::{Node, builtin};
use super::notices::{self, Notice};
use super::observer;
use super::overrun::{Overrun, Refusal};
use super::tags::Tag;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU8, AtomicU32, AtomicU64};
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

fn listener() -> Option<&'static fn(Cause, &str, &'static Node)> {
    LISTENER.get().filter(|_| cfg!(feature = "monitor"))
}

// A setting and a statistic. No other memory is read on their account, so accesses are relaxed.
static QUIET: AtomicU8 = AtomicU8::new(0);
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

/// Lets one thread of a process write a summary, and keeps the others from aborting in the middle of it.
///
/// The fields hold the [`os::incarnation`] in which the summary began and ended. So a forked child
/// writes its own, and waits for no thread of its parent. Waiters read nothing else, so accesses are
/// relaxed.
struct Once {
    begun_in: AtomicU32,
    ended_in: AtomicU32,
}

impl Once {
    /// The wait ends, since the writer may be stuck on a full pipe or on a lock of the waiter's.
    const PATIENCE: Duration = Duration::from_secs(5);
    /// Long enough that thousands of waiters leave the writer a processor.
    const NAP: Duration = Duration::from_millis(20);

    const fn new() -> Once {
        Once { begun_in: AtomicU32::new(0), ended_in: AtomicU32::new(0) }
    }

    /// Runs `write` and returns true if this is the first call. Later ones wait for it.
    fn call(&self, write: impl FnOnce()) -> bool {
        let process = os::incarnation();
        let is_first = self.begun_in.swap(process, Relaxed) != process;
        if is_first {
            write();
        } else {
            let mut left = Self::PATIENCE;
            while self.ended_in.load(Relaxed) != process && !left.is_zero() {
                os::sleep(Self::NAP);
                left = left.saturating_sub(Self::NAP);
            }
        }
        self.ended_in.store(process, Relaxed);
        is_first
    }
}

/// Tells stderr and the listener, and then has the heaviest stacks named.
fn proclaim(cause: Cause, summary: &Summary, within: &'static Node) {
    os::write_stderr(summary.as_str());
    if let Some(listener) = listener() {
        listener(cause, summary.as_str(), within);
    }
    // Naming takes longest, and the kernel may be about to kill the process.
    observer::notify(|it| (it.last_words)(within));
}

/// Reports that `bytes` for `asker` pass the fatal limit of `limited`, and aborts.
#[cold]
#[inline(never)]
pub(super) fn fatal(asker: &'static Node, bytes: u64, limited: &'static Node, why: &Overrun) -> ! {
    static FIRST: Once = Once::new();
    let mut write = || {
        let mut summary = Summary::new();
        summary.add(format_args!("nmt: aborting: {why}"));
        if bytes > 0 {
            let excess = why.charged_bytes.saturating_add(bytes).saturating_sub(why.limit_bytes);
            let (asker, bytes, excess) = (Tag::of(asker.id()), Bytes(bytes), Bytes(excess));
            summary.add(format_args!(
                "; `{asker}` asked for {bytes} more, which passes it by {excess}"
            ));
        }
        holders::list(&mut summary, limited, false);
        proclaim(Cause::FatalLimit, &summary, limited);
    };
    FIRST.call(|| os::on_spare_stack(&mut write));
    std::process::abort()
}

/// Reports that the system refused an allocation. It takes the registry's lock and later ones.
#[cold]
#[inline(never)]
pub(crate) fn refused(asker: &'static Node, size: usize, errno: Errno) {
    static FIRST: Once = Once::new();
    SYSTEM_REFUSALS.fetch_add(1, Relaxed);
    Refusal::set_latest(None);
    notices::emit(Notice::Failure { node: asker, size, over_budget: false });
    let report = |tell: &dyn Fn(&Summary)| {
        os::on_spare_stack(&mut || {
            let mut summary = Summary::new();
            let why =
                if errno == Errno::NO_MEMORY { "out of memory or address space, " } else { "" };
            summary.add(format_args!(
                "nmt: `{}` asked for {}, and the operating system refused ({why}errno {})",
                Tag::of(asker.id()),
                Bytes(size as u64),
                errno.0
            ));
            holders::list(&mut summary, &builtin::PROCESS, true);
            tell(&summary);
        })
    };
    let is_told = QUIET.load(Relaxed) == 0
        && FIRST.call(|| report(&|it| proclaim(Cause::SystemRefusal, it, &builtin::PROCESS)));
    if !is_told && let Some(listener) = listener() {
        report(&|it| listener(Cause::SystemRefusal, it.as_str(), &builtin::PROCESS));
    }
}

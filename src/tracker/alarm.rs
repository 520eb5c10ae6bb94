//! Last words: what is written, without allocating, on a fatal limit or a refusal from the system.

use super::events::{self, Notice};
use super::tags::{Node, builtin, registry};
use super::{Overrun, census};
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU8, AtomicU64};
use crate::os::units::Bytes;
use crate::os::{self, Errno, Line, Link};

const HOLDERS: usize = 8;

type Summary = Line<3072>;

/// What raised the alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The process aborts next.
    FatalLimit,
    /// The allocation returns null next, on which most callers abort.
    SystemRefusal,
}

/// Is told of each alarm, inside the allocator but under none of its locks. It must not allocate.
pub(crate) static LISTENER: Link<fn(Cause, &str)> = Link::none();

// These three are numbers on their own.
static QUIET: AtomicU8 = AtomicU8::new(0);
static WRITTEN: AtomicU8 = AtomicU8::new(0);
static SYSTEM_REFUSALS: AtomicU64 = AtomicU64::new(0);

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
        summary.add(format_args!("; `{}` asked for {} more", asker.name(), Bytes(bytes)));
    }
    add_holders(&mut summary, limited);
    os::write_stderr(summary.as_str());
    if let Some(listener) = LISTENER.get() {
        listener(Cause::FatalLimit, summary.as_str());
    }
    std::process::abort()
}

/// Reports that the system refused an allocation. The caller holds no lock.
#[cold]
#[inline(never)]
pub(crate) fn refused(asker: &'static Node, size: usize, refusal: Errno) {
    SYSTEM_REFUSALS.fetch_add(1, Relaxed);
    events::emit(Notice::Failure { node: asker, size, over_budget: false });
    let to_stderr = QUIET.load(Relaxed) == 0 && WRITTEN.swap(1, Relaxed) == 0;
    let listener = LISTENER.get();
    if !to_stderr && listener.is_none() {
        return;
    }
    let mut summary = Summary::new();
    let why = if refusal == Errno::NO_MEMORY { "out of memory or address space, " } else { "" };
    summary.add(format_args!(
        "nmt: `{}` asked for {}, and the operating system refused ({why}errno {})",
        asker.name(),
        Bytes(size as u64),
        refusal.0
    ));
    add_holders(&mut summary, &builtin::PROCESS);
    if to_stderr {
        os::write_stderr(summary.as_str());
    }
    if let Some(listener) = listener {
        listener(Cause::SystemRefusal, summary.as_str());
    }
}

/// Lists the tags under `top` with the most charged bytes of their own.
fn add_holders(summary: &mut Summary, top: &'static Node) {
    registry::locked(|registry| {
        let mut largest = [(0, ""); HOLDERS];
        // Transient tags with one name are one holder, so their bytes are gathered first.
        let row = |node: &'static Node| node.group.get().unwrap_or(node);
        let total =
            census::take(registry, top, &mut |it| row(it.node).tally.add(it.own.charged_bytes));
        census::take(registry, top, &mut |entry| {
            let bytes = row(entry.node).tally.get();
            row(entry.node).tally.set(0);
            if bytes > largest[HOLDERS - 1].0 {
                largest[HOLDERS - 1] = (bytes, entry.node.name());
                largest.sort_unstable_by(|a, b| b.cmp(a));
            }
        });
        let (charged, committed) = (Bytes(total.charged_bytes), Bytes(total.committed_bytes));
        summary.add(format_args!(
            "\nnmt: {charged} charged, {committed} committed; largest holders:\n"
        ));
        for (bytes, name) in largest.into_iter().filter(|holder| holder.0 > 0) {
            summary.add(format_args!("nmt: {:>12}  {name}\n", Bytes(bytes)));
        }
    });
}

//! What a node's limits act on, and telling subscribers when it crosses one.

use super::changes;
use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::{AcqRel, Relaxed};
use crate::os::{Link, Solo};
use crate::tracker::nodes::{BUDGETS, Limit, MAX_LAG, Node, Watcher, builtin};
use crate::tracker::notices::{self, Notice};

/// What the kernel counts for the process beyond its charged bytes. It is an estimate that no other
/// memory depends on, so accesses are relaxed.
pub(in crate::tracker) static OUTSIDE: AtomicU64 = AtomicU64::new(0);

/// Is called on the thread that brings a limit near, inside the allocator and under its locks. It
/// must not allocate or wait.
pub(crate) static ON_NEARING: Link<fn()> = Link::none();

/// The bit of `announced` that says that a hard or fatal limit is *near*: within what one thread may
/// allocate without publishing.
const NEAR: u8 = 1 << Limit::ALL.len();

/// The count behind [`Nearings`]. It is written under [`BUDGETS`].
static NEARINGS: Solo<u64> = Solo::<u64>::new(0);

/// How often any limit has come near. While that stays the same, a tag that was far from its limits
/// still is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Nearings(u64);

impl Nearings {
    /// Differs from every reading.
    pub(crate) const NEVER: Nearings = Nearings(u64::MAX);

    #[inline(always)]
    pub(crate) fn now() -> Nearings {
        // Pairs with the store in `announce_changes`, so that `is_near` knows of all that are counted.
        Nearings(NEARINGS.acquire())
    }
}

/// Whether a hard or fatal limit of `node` or an ancestor is near.
pub(crate) fn is_near(node: &'static Node) -> bool {
    node.lineage().any(|node| node.limits.announced.load(Relaxed) & NEAR != 0)
}

#[inline]
pub(in crate::tracker) fn outside(node: &Node) -> u64 {
    if node.is(&builtin::PROCESS) { OUTSIDE.load(Relaxed) } else { 0 }
}

/// What the limits of `node` act on, as far as it was published.
#[inline]
pub(in crate::tracker) fn charged(node: &Node) -> u64 {
    node.gauges.charged() + outside(node)
}

/// Tells watchers that the charged bytes of `node` have moved, and subscribers if they crossed a limit.
#[inline]
pub(super) fn watch(node: &'static Node) {
    #[cold]
    #[inline(never)]
    fn tell(node: &'static Node) {
        changes::note(node);
        if node.limits.any() {
            announce(node);
        }
    }
    if node.limits.is_heeded() {
        tell(node);
    }
}

/// One bit for each limit of `node` that `charged_bytes` is past, and [`NEAR`].
fn passed(node: &Node, charged_bytes: u64) -> u8 {
    let bit = |kind: Limit| u8::from(charged_bytes > node.limits.of(kind)) << kind as u8;
    let strictest = node.limits.of(Limit::Hard).min(node.limits.of(Limit::Fatal));
    let near = if charged_bytes.saturating_add(MAX_LAG) > strictest { NEAR } else { 0 };
    bit(Limit::Soft) | bit(Limit::Hard) | bit(Limit::Fatal) | near
}

pub(in crate::tracker) fn announce(node: &'static Node) {
    // This reads by writing, so that all such calls and the swap in `announce_changes` fall in one
    // order. Of two threads that move the gauges, the later one then sees both moves, and no crossing
    // is missed.
    let announced = node.limits.announced.fetch_or(0, AcqRel);
    if announced != passed(node, charged(node)) {
        announce_changes(node);
    }
}

#[cold]
fn announce_changes(node: &'static Node) {
    let _budgets = BUDGETS.lock();
    // Another thread may cross back just before the swap, find `announced` right and tell nothing. So
    // this repeats until the swap changes nothing.
    loop {
        let charged_bytes = charged(node);
        let passed = passed(node, charged_bytes);
        // Pairs with `announce`.
        let changed = node.limits.announced.swap(passed, AcqRel) ^ passed;
        if changed == 0 {
            return;
        }
        if changed & passed & NEAR != 0 {
            // Pairs with `Nearings::now`.
            NEARINGS.release(NEARINGS.get() + 1);
            ON_NEARING.get().inspect(|tell| tell());
        }
        for limit in Limit::ALL.into_iter().filter(|kind| changed >> *kind as u8 & 1 == 1) {
            let (limit_bytes, over) = (node.limits.of(limit), passed >> limit as u8 & 1 == 1);
            node.limits.passings.add(u32::from(over && limit == Limit::Hard));
            notices::emit(Notice::Budget { node, limit, limit_bytes, charged_bytes, over });
            if over {
                Watcher::Reclaimers.bell().ring();
            }
            if over && limit == Limit::Hard {
                Watcher::Futures.bell().ring();
            }
        }
    }
}

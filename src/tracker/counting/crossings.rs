//! What a node's limits act on, and telling subscribers when it crosses one.

use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::{AcqRel, Relaxed};
use crate::os::{Link, Lock};
use crate::tracker::nodes::{Limit, Node, builtin};
use crate::tracker::notices::{self, Notice};

/// It is held to replace a budget, to admit a request or to tell of a crossing, so that each is one
/// step.
pub(crate) static BUDGETS: Lock<()> = Lock::new(());

/// What the kernel counts for the process beyond its charged bytes. It guards no other data.
pub(in crate::tracker) static OUTSIDE: AtomicU64 = AtomicU64::new(0);

/// Is told when any limit comes to be passed, inside the allocator and under its locks. It must not
/// allocate or wait.
pub(crate) static ON_PASSING: Link<fn(Limit)> = Link::none();

#[inline]
pub(in crate::tracker) fn outside(node: &Node) -> u64 {
    if node.is(&builtin::PROCESS) { OUTSIDE.load(Relaxed) } else { 0 }
}

/// What the limits of `node` act on, as far as it was published.
#[inline]
pub(in crate::tracker) fn charged(node: &Node) -> u64 {
    node.gauges.charged() + outside(node)
}

/// Tells subscribers if the charged bytes of `node` have crossed a limit.
#[inline]
pub(super) fn watch(node: &'static Node) {
    if node.limits.any() {
        announce(node);
    }
}

/// One bit for each limit of `node` that `charged_bytes` is past.
fn passed(node: &Node, charged_bytes: u64) -> u8 {
    let bit = |kind: Limit| u8::from(charged_bytes > node.limits.of(kind)) << kind as u8;
    bit(Limit::Soft) | bit(Limit::Hard) | bit(Limit::Fatal)
}

pub(in crate::tracker) fn announce(node: &'static Node) {
    // A write, so that it pairs with itself and with the swap in `announce_changes`: of two threads,
    // the later one sees what the earlier one did to the gauges.
    let announced = node.limits.announced.fetch_or(0, AcqRel);
    if announced != passed(node, charged(node)) {
        announce_changes(node);
    }
}

#[cold]
fn announce_changes(node: &'static Node) {
    let _budgets = BUDGETS.lock();
    // A thread that crossed back just before the swap found nothing to tell, so this looks again.
    loop {
        let charged_bytes = charged(node);
        let passed = passed(node, charged_bytes);
        // Pairs with `announce`.
        let changed = node.limits.announced.swap(passed, AcqRel) ^ passed;
        if changed == 0 {
            return;
        }
        for limit in Limit::ALL.into_iter().filter(|kind| changed >> *kind as u8 & 1 == 1) {
            let (limit_bytes, over) = (node.limits.of(limit), passed >> limit as u8 & 1 == 1);
            notices::emit(Notice::Budget { node, limit, limit_bytes, charged_bytes, over });
            if let Some(tell) = ON_PASSING.get().filter(|_| over) {
                tell(limit);
            }
        }
    }
}

//! The exact figure under a limit, at a cost that does not grow with the tags below it.
//!
//! A census reads each tag, which suits a query. For the parent of many tenants it is quicker to ask
//! each thread what it has not published, and to add that to the gauges.

use crate::os::Link;
use crate::tracker::counting::crossings::outside;
use crate::tracker::nodes::{MAX_LAG, Node, builtin};
use crate::tracker::shard::Shard;
use crate::tracker::{census, name};

/// The most tags that a census reads on behalf of a limit.
const FEW_TAGS: u32 = 64;

pub(crate) type VisitShards = fn(&mut dyn FnMut(&Shard));

/// Visits every shard that may have unpublished changes, of which each thread has a bounded number.
/// It takes no lock, so it is right only for threads that are not publishing just then.
pub(crate) static UNPUBLISHED: Link<VisitShards> = Link::none();

/// What the limits of `node`, which is open, act on. It may take the registry's lock.
pub(super) fn exactly_charged(node: &'static Node) -> u64 {
    if count_down(node, FEW_TAGS).is_some() { by_census(node) } else { by_threads(node) }
}

pub(super) fn by_census(node: &'static Node) -> u64 {
    census::budgeted_bytes(node).saturating_add(outside(node))
}

/// `most` less the number of tags in the subtree of `node`, or `None` if there are more than that. It
/// takes no lock and may miscount, which is harmless: the count only picks between two exact methods.
fn count_down(node: &Node, most: u32) -> Option<u32> {
    node.children.iter().try_fold(most.checked_sub(1)?, |left, child| count_down(child, left))
}

fn by_threads(node: &'static Node) -> u64 {
    // A transient tag may close meanwhile, and its node be used again, so the climb is bounded.
    let is_below = |tag: &'static Node| {
        let mut lineage = tag.lineage().take(name::MAX_PARTS + 1);
        !tag.id().is_nmt() && (node.is(&builtin::PROCESS) || lineage.any(|it| it.is(node)))
    };
    let (before, mut lag) = (node.gauges.balance(), 0);
    let mut add = |shard: &Shard| {
        // A larger lag comes from a call that is still under way, and need not be counted yet.
        let own = shard.lag().clamp(-(MAX_LAG as i64), MAX_LAG as i64);
        if own != 0 && shard.node().is_some_and(is_below) {
            lag += own;
        }
    };
    UNPUBLISHED.get().inspect(|visit| visit(&mut add));
    // Bytes that a thread publishes during the visit could be counted twice or not at all. With the
    // lower of the two readings, the figure errs low, so that no request is refused wrongly.
    let exact = before.min(node.gauges.balance()).saturating_add(lag);
    (exact.max(0) as u64).saturating_add(outside(node))
}

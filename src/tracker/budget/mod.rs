//! Limits on charged bytes.
//!
//! The gauges say cheaply that a limit is far away. Before anything is refused or aborted, the
//! exact figure is read, so a request that fits is never turned down because a gauge lags.

mod figure;
mod holder;
pub(crate) mod last_words;
mod watched;

use super::counting::changes;
pub(crate) use super::counting::changes::take as take_changes;
pub(crate) use super::counting::crossings::{Nearings, ON_NEARING, is_near};
use super::counting::crossings::{OUTSIDE, announce, charged};
pub(crate) use super::nodes::{BUDGETS, Watch, Watcher};
use super::nodes::{Budget, Limit, Node, builtin};
use super::overrun::Overrun;
pub(crate) use super::overrun::Refusal;
use super::tags::Tag;
use super::{alarm, census, error, name, space};
use crate::os;
use crate::os::atomic::Ordering::{Acquire, Relaxed, Release};
pub(crate) use figure::{UNPUBLISHED, VisitShards};
use figure::{by_census, exactly_charged};
use holder::FOLLOWS_CGROUP;
pub(crate) use holder::{Holder, overrun};
pub(crate) use watched::Watched;

/// No machine holds more, and the cap keeps the sum of all claims from wrapping.
const MAX_CLAIM: u64 = 1 << 50;
/// How often a request pauses and looks again while only other requests' claims are in its way.
const REREADINGS: u8 = if cfg!(loom) { 1 } else { 3 };

/// Makes the process's budget act on `usage`, such as a cgroup's, plus whatever is charged from now
/// on, and less what nmt's readers hold. `None` goes back to charged bytes alone.
pub(crate) fn set_outside_usage(usage: Option<u64>) {
    let charged = builtin::PROCESS.gauges.charged() + builtin::NMT.gauges.charged();
    OUTSIDE.store(usage.map_or(0, |usage| usage.saturating_sub(charged)), Relaxed);
    FOLLOWS_CGROUP.store(usage.is_some().into(), Relaxed);
    changes::note(&builtin::PROCESS);
    announce(&builtin::PROCESS);
    enforce_fatal(&builtin::PROCESS, 0, 0);
}

/// What the process's limits count beyond its charged bytes.
pub(crate) fn outside_usage() -> u64 {
    OUTSIDE.load(Relaxed)
}

/// Like `set_outside_usage(None)`, without an event.
pub(crate) fn forget_outside_usage() {
    OUTSIDE.store(0, Relaxed);
    FOLLOWS_CGROUP.store(0, Relaxed);
}

/// Whether `node` or an ancestor has a limit.
#[inline]
pub(crate) fn applies_to(node: &'static Node) -> bool {
    node.lineage().any(|node| node.limits.any())
}

fn replace(node: &'static Node, budget: Budget) {
    {
        let _budgets = BUDGETS.lock();
        node.limits.set(budget);
    }
    changes::note(node);
    announce(node);
    if is_near(node) {
        // Other threads may be inside `fallible`, with credit from before.
        census::revoke_credit_under(node);
    }
}

/// Aborts if `bytes` more for `asker`, which is open, would pass a fatal limit. `lag` is the calling
/// thread's own unpublished change. It may take the registry's lock.
#[inline]
pub(crate) fn enforce_fatal(asker: &'static Node, bytes: u64, lag: i64) {
    for node in asker.lineage().filter(|node| node.limits.any()) {
        let passes = |charged: u64| charged.saturating_add(bytes) > node.limits.of(Limit::Fatal);
        if passes(charged(node).saturating_add_signed(lag)) && passes(deeply(exactly_charged, node))
        {
            // An abort is final, so it is confirmed by a census, which other threads disturb least.
            let exact = deeply(by_census, node);
            if passes(exact) {
                alarm::fatal(asker, bytes, node, &overrun(node, Limit::Fatal, exact));
            }
        }
    }
}

/// Reads a figure on the spare stack, since a census takes a large frame for each level of tags.
fn deeply(read: fn(&'static Node) -> u64, node: &'static Node) -> u64 {
    let mut figure = 0;
    os::on_spare_stack(&mut || figure = read(node));
    figure
}

/// Room under the hard limits. Drop it once the bytes are counted, while the tag is still open.
pub(crate) struct Claim {
    asker: &'static Node,
    bytes: u64,
    /// One bit for each node of the lineage in which room was taken.
    levels: u16,
}

/// What was charged under a hard limit at some moment. `admitted` less this `released` is the room
/// that claims have taken and `charged` may still lack.
#[derive(Clone, Copy)]
struct Reading {
    charged: u64,
    /// The limit's `released`, read just before. The bytes of the claims that it counts are in
    /// `charged`.
    released: u64,
}

impl Reading {
    fn take(node: &Node, charged: impl FnOnce() -> u64) -> Reading {
        // `Acquire` pairs with the drop of a claim, which follows the counting of its bytes.
        let released = node.limits.released.load(Acquire);
        Reading { charged: charged(), released }
    }
}

fn has_hard_limit(node: &Node) -> bool {
    node.limits.of(Limit::Hard) != u64::MAX
}

/// Admits `bytes` more for `asker`, which is open and can take a refusal. It may take the registry's
/// lock.
///
/// Room is claimed under all limits in one step, or under none. So a request that is refused never
/// stands in another's way, and of those that each fit alone, one is admitted.
pub(crate) fn claim(asker: &'static Node, bytes: u64, lag: i64) -> Result<Claim, Overrun> {
    claim_if(asker, bytes, lag, || true)
}

/// As [`claim`], but it admits what does not fit if `can_take_refusal` then says no.
pub(crate) fn claim_if(
    asker: &'static Node,
    bytes: u64,
    lag: i64,
    can_take_refusal: fn() -> bool,
) -> Result<Claim, Overrun> {
    let mut claim = Claim { asker, bytes: bytes.min(MAX_CLAIM), levels: 0 };
    if bytes > 0 && asker.lineage().any(has_hard_limit) && !error::is_formatting() {
        let mut exact = [None; name::MAX_PARTS + 1];
        let mut rereadings = 0;
        while let Err((level, node)) = claim.try_take(bytes, lag, &exact) {
            if let Some(Reading { charged, .. }) = exact[level] {
                // If the request would fit but for other threads' claims, it is worth another look.
                // Those may be given up, or be counted twice because their bytes are charged and they
                // have not ended yet.
                let is_doubtful = charged.saturating_add(bytes) <= node.limits.of(Limit::Hard);
                if !is_doubtful || rereadings == REREADINGS {
                    if !can_take_refusal() {
                        break;
                    }
                    // A transient tag's refusals outlive it, in the counter of its lasting ancestor.
                    let lasting = node.lineage().find(|node| !node.id().is_transient());
                    lasting.unwrap_or(node).limits.refusals.fetch_add(1, Relaxed);
                    let why = overrun(node, Limit::Hard, charged);
                    Refusal::set_latest(Some(Refusal::new(&why, bytes)));
                    return Err(why);
                }
                rereadings += 1;
                os::pause();
            }
            exact[level] = Some(Reading::take(node, || deeply(exactly_charged, node)));
        }
    }
    enforce_fatal(asker, bytes, lag);
    Ok(claim)
}

impl Claim {
    /// Takes room under every hard limit, or names the first that seems to have none. It judges by
    /// the gauges where there is no `exact` reading.
    fn try_take(
        &mut self,
        bytes: u64,
        lag: i64,
        exact: &[Option<Reading>],
    ) -> Result<(), (usize, &'static Node)> {
        let _budgets = BUDGETS.lock();
        let limited = || {
            let levels = self.asker.lineage().enumerate();
            levels.filter(|(_, node)| has_hard_limit(node))
        };
        for (level, node) in limited() {
            let by_gauges = || Reading::take(node, || charged(node).saturating_add_signed(lag));
            let Reading { charged, released } = exact[level].unwrap_or_else(by_gauges);
            let claimed = node.limits.admitted.get().wrapping_sub(released);
            if charged.saturating_add(claimed).saturating_add(bytes) > node.limits.of(Limit::Hard) {
                return Err((level, node));
            }
        }
        for (level, node) in limited() {
            node.limits.admitted.add(self.bytes);
            self.levels |= 1 << level;
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for (level, node) in self.asker.lineage().enumerate() {
            if self.levels >> level & 1 == 1 {
                // Pairs with the load in `Reading::take`.
                node.limits.released.fetch_add(self.bytes, Release);
            }
        }
    }
}

/// Sets the budget of the whole process.
pub fn set_budget(budget: Budget) {
    space::catch_up();
    replace(&builtin::PROCESS, budget);
}

impl Tag {
    /// Limits the `charged_bytes` of this tag with its descendants, in place of any earlier budget.
    ///
    /// It does nothing for a tag of the `nmt` subtree, or one that counts under the overflow row.
    ///
    /// ```
    /// let budget = nmt::Budget::unlimited().soft(768 << 20).hard(1 << 30);
    /// nmt::Tag::named("query")?.set_budget(budget);
    /// # Ok::<(), nmt::Error>(())
    /// ```
    pub fn set_budget(&self, budget: Budget) {
        space::catch_up();
        let node = self.node();
        if !node.id().is_nmt() && !self.has_overflowed(node) {
            replace(node, budget);
        }
    }
}

/// The nearest limit above `node` that the gauges say is passed, and the most severe one there.
#[inline]
pub(crate) fn passed(node: &'static Node) -> Option<(&'static Node, Limit, u64)> {
    node.lineage().filter(|node| node.limits.any()).find_map(|node| {
        let charged = charged(node);
        Some((node, Limit::ALL.into_iter().rfind(|kind| charged > node.limits.of(*kind))?, charged))
    })
}

/// Whether the gauges are within `margin` of a limit above `node`, on either side.
#[inline]
pub(crate) fn is_in_doubt(node: &'static Node, margin: u64) -> bool {
    let is_close = |node: &Node| {
        Limit::ALL.iter().any(|kind| charged(node).abs_diff(node.limits.of(*kind)) <= margin)
    };
    node.lineage().any(|node| node.limits.any() && is_close(node))
}

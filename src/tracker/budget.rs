//! Limits on charged bytes.
//!
//! The gauges say cheaply that a limit is far away. Before anything is refused or aborted, the
//! exact figure is read, so a request that fits is never turned down because a gauge lags.

use super::events::{self, Notice};
use super::tags::{Node, builtin};
use super::{Tag, alarm, census, error, space};
use crate::os::Lock;
use crate::os::atomic::Ordering::{AcqRel, Relaxed, Release};
use crate::os::atomic::{AtomicU8, AtomicU64};
use crate::os::units::Bytes;
use std::fmt;

const NONE: u64 = u64::MAX;

/// Limits on the `charged_bytes` of a tag with its descendants, or of the process.
///
/// They act to within 128 KiB for each pair of a thread and a tag in use below them.
///
/// ```
/// let budget = nmt::Budget::unlimited().soft(768 << 20).hard(1 << 30);
/// nmt::Tag::named("query")?.set_budget(budget);
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget([u64; 3]);

/// The kinds of limit in a [`Budget`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// See [`Budget::soft`].
    Soft,
    /// See [`Budget::hard`].
    Hard,
    /// See [`Budget::fatal`].
    Fatal,
}

impl Limit {
    pub(crate) const ALL: [Limit; 3] = [Limit::Soft, Limit::Hard, Limit::Fatal];

    pub(crate) fn name(self) -> &'static str {
        ["soft", "hard", "fatal"][self as usize]
    }
}

impl Budget {
    /// No limit of any kind.
    pub const fn unlimited() -> Budget {
        Budget([NONE; 3])
    }

    /// Past `bytes`, [`Tag::over_budget`] is true, and nothing else happens.
    pub const fn soft(self, bytes: u64) -> Budget {
        self.with(Limit::Soft, bytes)
    }

    /// Also refuses the callers that can take a refusal: allocations inside
    /// [`fallible`](crate::fallible), [`Region::commit`](crate::vm::Region::commit) and
    /// [`Tag::try_charge`].
    pub const fn hard(self, bytes: u64) -> Budget {
        self.with(Limit::Hard, bytes)
    }

    /// Past `bytes`, prints the largest holders and aborts the process.
    pub const fn fatal(self, bytes: u64) -> Budget {
        self.with(Limit::Fatal, bytes)
    }

    /// The limit of that kind, if there is one.
    pub const fn limit(&self, kind: Limit) -> Option<u64> {
        match self.0[kind as usize] {
            NONE => None,
            bytes => Some(bytes),
        }
    }

    pub(crate) const fn with(mut self, kind: Limit, bytes: u64) -> Budget {
        self.0[kind as usize] = bytes;
        self
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::unlimited()
    }
}

/// A limit that is passed, or that a request would have passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overrun {
    /// Whose limit it is. `None` is the process.
    pub tag: Option<Tag>,
    /// Which of its limits.
    pub limit: Limit,
    /// Where the limit is.
    pub limit_bytes: u64,
    /// What was charged, without a request that was refused.
    pub charged_bytes: u64,
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tag {
            Some(tag) => write!(f, "`{tag}`")?,
            None => f.write_str("the process")?,
        }
        let (charged, limit) = (Bytes(self.charged_bytes), Bytes(self.limit_bytes));
        write!(f, " holds {charged}, and its {} limit is {limit}", self.limit.name())
    }
}

/// Held to replace a budget or to tell of a crossing, so that each is one step.
pub(crate) static BUDGETS: Lock<()> = Lock::new(());

/// A node's budget. Any thread reads and writes it; only `claimed` and `announced` order anything.
pub(crate) struct Limits {
    lowest: AtomicU64,
    bytes: [AtomicU64; 3],
    /// Bytes that were admitted under the hard limit and are not counted yet.
    claimed: AtomicU64,
    refusals: AtomicU64,
    /// One bit for each limit that subscribers were told is passed. It changes under [`BUDGETS`].
    announced: AtomicU8,
}

super::zeroable!(Limits { lowest, bytes, claimed, refusals, announced });

impl Limits {
    pub(crate) const fn new() -> Limits {
        Limits {
            lowest: AtomicU64::new(NONE),
            bytes: [const { AtomicU64::new(NONE) }; 3],
            claimed: AtomicU64::new(0),
            refusals: AtomicU64::new(0),
            announced: AtomicU8::new(0),
        }
    }

    pub(crate) fn reset(&self) {
        self.set(Budget::unlimited());
        self.refusals.store(0, Relaxed);
        self.announced.store(0, Relaxed);
    }

    fn set(&self, budget: Budget) {
        self.bytes.iter().zip(budget.0).for_each(|(limit, bytes)| limit.store(bytes, Relaxed));
        self.lowest.store(budget.0.into_iter().fold(NONE, u64::min), Relaxed);
    }

    pub(crate) fn get(&self) -> Budget {
        Budget(Limit::ALL.map(|kind| self.of(kind)))
    }

    /// How many requests the hard limit has refused.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Relaxed)
    }

    fn of(&self, kind: Limit) -> u64 {
        self.bytes[kind as usize].load(Relaxed)
    }

    #[inline]
    fn any(&self) -> bool {
        self.lowest.load(Relaxed) != NONE
    }
}

/// What the kernel counts for the process beyond its charged bytes. A number on its own.
static OUTSIDE: AtomicU64 = AtomicU64::new(0);

/// Makes the process's budget act on `usage`, such as a cgroup's, plus whatever is charged from now
/// on. `None` goes back to charged bytes alone.
pub(crate) fn set_outside_usage(usage: Option<u64>) {
    let charged = builtin::PROCESS.gauges.charged();
    OUTSIDE.store(usage.map_or(0, |usage| usage.saturating_sub(charged)), Relaxed);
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
}

/// Whether `node` or an ancestor has a limit.
#[inline]
pub(crate) fn applies_to(node: &'static Node) -> bool {
    node.lineage().any(|node| node.limits.any())
}

#[inline]
fn outside(node: &Node) -> u64 {
    if node.is(&builtin::PROCESS) { outside_usage() } else { 0 }
}

#[inline]
fn charged(node: &Node) -> u64 {
    node.gauges.charged() + outside(node)
}

fn overrun(node: &'static Node, limit: Limit, charged_bytes: u64) -> Option<Overrun> {
    let tag = if node.is(&builtin::PROCESS) { None } else { Some(Tag::try_share(node)?) };
    Some(Overrun { tag, limit, limit_bytes: node.limits.of(limit), charged_bytes })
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

fn announce(node: &'static Node) {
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
            events::emit(Notice::Budget { node, limit, limit_bytes, charged_bytes, over });
        }
    }
}

fn replace(node: &'static Node, budget: Budget) {
    {
        let _budgets = BUDGETS.lock();
        node.limits.set(budget);
    }
    announce(node);
}

/// The exact charged bytes of `node`, if `more` on top would pass its limit of that kind.
fn would_pass(node: &'static Node, kind: Limit, more: u64, lag: i64) -> Option<u64> {
    let limit = node.limits.of(kind);
    if charged(node).saturating_add_signed(lag).saturating_add(more) <= limit {
        return None;
    }
    let exact = census::usage(node).charged_bytes.saturating_add(outside(node));
    (exact.saturating_add(more) > limit).then_some(exact)
}

/// Aborts if `bytes` more for `asker` would pass a fatal limit. `lag` is the caller's own
/// unpublished change. The caller holds no lock.
#[inline]
pub(crate) fn enforce_fatal(asker: &'static Node, bytes: u64, lag: i64) {
    for node in asker.lineage().filter(|node| node.limits.any()) {
        if let Some(exact) = would_pass(node, Limit::Fatal, bytes, lag)
            && let Some(overrun) = overrun(node, Limit::Fatal, exact)
        {
            alarm::fatal(asker, bytes, node, &overrun);
        }
    }
}

/// Room under the hard limits. Drop it once the bytes are counted, while the tag is still open.
pub(crate) struct Claim {
    asker: &'static Node,
    bytes: u64,
    /// One bit for each node of the lineage in which room was taken.
    levels: u16,
}

/// Admits `bytes` more for a caller that can take a refusal, and holds no lock.
pub(crate) fn claim(asker: &'static Node, bytes: u64, lag: i64) -> Result<Claim, Overrun> {
    // More than this cannot be held, and the cap keeps the sum of all claims from wrapping.
    let mut claim = Claim { asker, bytes: bytes.min(1 << 50), levels: 0 };
    for (level, node) in asker.lineage().enumerate() {
        if bytes == 0 || node.limits.of(Limit::Hard) == NONE {
            continue;
        }
        // A request that cannot fit even alone claims nothing, so it stands in nobody's way.
        let alone = would_pass(node, Limit::Hard, bytes, lag);
        let refused_at = alone.or_else(|| {
            // `AcqRel` pairs with the drop of a claim: bytes that are no longer claimed are in the
            // figures that are read next.
            let others = node.limits.claimed.fetch_add(claim.bytes, AcqRel);
            claim.levels |= 1 << level;
            would_pass(node, Limit::Hard, bytes.saturating_add(others), lag)
        });
        if let Some(exact) = refused_at
            && !error::is_formatting()
            && let Some(overrun) = overrun(node, Limit::Hard, exact)
        {
            // A transient tag's refusals outlive it, in the counter of its lasting ancestor.
            let lasting = node.lineage().find(|node| !node.id().is_transient());
            lasting.unwrap_or(node).limits.refusals.fetch_add(1, Relaxed);
            return Err(overrun);
        }
    }
    enforce_fatal(asker, bytes, lag);
    Ok(claim)
}

impl Drop for Claim {
    fn drop(&mut self) {
        for (level, node) in self.asker.lineage().enumerate() {
            if self.levels >> level & 1 == 1 {
                // Pairs with the `fetch_add` in `claim`.
                node.limits.claimed.fetch_sub(self.bytes, Release);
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
    pub fn set_budget(&self, budget: Budget) {
        space::catch_up();
        let node = self.node();
        if !node.id().is_nmt() && node.name() == self.name() {
            replace(node, budget);
        }
    }

    /// Whether this tag, an ancestor or the process is past any of its limits.
    ///
    /// It costs a few loads for each level of the name, and takes no lock.
    #[inline]
    pub fn over_budget(&self) -> bool {
        self.node()
            .lineage()
            .any(|it| it.limits.any() && charged(it) > it.limits.lowest.load(Relaxed))
    }

    /// Whose limit makes [`Tag::over_budget`] true: the nearest tag's, and its most severe.
    pub fn overrun(&self) -> Option<Overrun> {
        self.node().lineage().find_map(|node| {
            let charged = charged(node);
            let limit = Limit::ALL.into_iter().rfind(|kind| charged > node.limits.of(*kind))?;
            overrun(node, limit, charged)
        })
    }
}

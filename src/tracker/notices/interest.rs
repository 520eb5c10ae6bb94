//! Which notices a subscriber wants.

use super::notice::{Notice, RangeEffect};
use crate::tracker::code::Kind;
use crate::tracker::nodes::Node;

/// A kind of event, without its data. `Lost` is always delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the `EventKind` of the same name")]
pub enum Topic {
    Reserved,
    Committed,
    Uncommitted,
    Released,
    Retagged,
    Remapped,
    CodeAdded,
    CodeMoved,
    CodeRemoved,
    CacheReset,
    BudgetCrossed,
    AllocationFailed,
}

impl Topic {
    /// Everything that changes [`vm::ranges`](crate::vm::ranges).
    pub const RANGES: &[Topic] = &[
        Topic::Reserved,
        Topic::Committed,
        Topic::Uncommitted,
        Topic::Released,
        Topic::Retagged,
        Topic::Remapped,
    ];

    /// Everything that changes [`code::lookup`](crate::code::lookup).
    pub const CODE: &[Topic] = &[Topic::CodeAdded, Topic::CodeMoved, Topic::CodeRemoved];
}

/// A `Filter` in the form that emitters test, which has no destructor.
#[derive(Clone, Copy)]
pub(in crate::tracker) struct Interest {
    /// One bit for each [`Topic`].
    pub topics: u32,
    /// One bit for each [`Kind`].
    pub code_kinds: u32,
    /// The subtree that is followed. Whoever has the interest keeps that tag open.
    pub subtree: Option<&'static Node>,
}

impl Interest {
    pub(crate) fn wants(&self, topic: Topic) -> bool {
        self.topics >> topic as u32 & 1 == 1
    }

    pub(crate) fn wants_code(&self, kind: Kind) -> bool {
        self.code_kinds >> kind as u32 & 1 == 1
    }

    pub(crate) fn follows(&self, node: &'static Node) -> bool {
        self.subtree.is_none_or(|top| node.lineage().any(|it| it.is(top)))
    }

    /// Whether the subscriber wants `notice`. With `followed`, it does whichever tag the notice is
    /// about.
    pub(super) fn passes(&self, notice: &Notice, followed: bool) -> bool {
        let tagged = |topic, node| self.wants(topic) && (followed || self.follows(node));
        let code = |topic, kind| self.wants(topic) && self.wants_code(kind);
        match *notice {
            Notice::Range { effect, node, .. } => tagged(effect.into(), node),
            Notice::Remap { node, .. } => tagged(Topic::Remapped, node),
            Notice::CodeAdded { code: it, .. } => code(Topic::CodeAdded, it.kind),
            Notice::CodeMoved { code: it, .. } => code(Topic::CodeMoved, it.kind),
            Notice::CodeRemoved { code: it, .. } => code(Topic::CodeRemoved, it.kind),
            Notice::CacheReset { .. } => {
                self.wants(Topic::CacheReset) && (self.subtree.is_none() || self.topics != u32::MAX)
            }
            Notice::Budget { node, .. } => tagged(Topic::BudgetCrossed, node),
            Notice::Failure { node, .. } => tagged(Topic::AllocationFailed, node),
        }
    }
}

impl From<RangeEffect> for Topic {
    fn from(effect: RangeEffect) -> Topic {
        match effect {
            RangeEffect::Reserved => Topic::Reserved,
            RangeEffect::Committed => Topic::Committed,
            RangeEffect::Uncommitted => Topic::Uncommitted,
            RangeEffect::Released => Topic::Released,
            RangeEffect::Retagged { .. } => Topic::Retagged,
        }
    }
}

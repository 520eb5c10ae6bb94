//! Which events a subscriber wants.

use super::{Notice, RangeEffect};
use crate::tracker::Tag;
use crate::tracker::space::Kind;
use crate::tracker::tags::Node;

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

/// Which events a subscription gets.
///
/// ```
/// use nmt::events::{Filter, Topic};
///
/// let jit = nmt::Tag::named("jit")?;
/// let filter = Filter::all().topics(Topic::RANGES).tag(&jit).with_existing();
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Filter {
    topics: u32,
    code_kinds: u32,
    tag: Option<Tag>,
    existing: bool,
}

impl Filter {
    /// Every event from now on.
    pub fn all() -> Filter {
        Filter { topics: u32::MAX, code_kinds: u32::MAX, tag: None, existing: false }
    }

    /// First replays the ranges and the code that are there, with no gap and no duplicate.
    pub fn with_existing(self) -> Filter {
        Filter { existing: true, ..self }
    }

    /// Only these kinds of event.
    pub fn topics(self, topics: &[Topic]) -> Filter {
        Filter { topics: topics.iter().fold(0, |set, topic| set | 1 << *topic as u32), ..self }
    }

    /// Of the events about code, only those about these kinds of it.
    pub fn code_kinds(self, kinds: &[Kind]) -> Filter {
        Filter { code_kinds: kinds.iter().fold(0, |set, kind| set | 1 << *kind as u32), ..self }
    }

    /// Of the events that name a tag, only those about this one and its descendants, and retags
    /// into and out of them. Cache resets then come only if [`topics`](Filter::topics) names them.
    pub fn tag(self, tag: &Tag) -> Filter {
        // As a handle with an id, it is compared under locks without being registered there.
        Filter { tag: Some(Tag::share(tag.node())), ..self }
    }

    pub(crate) fn replays(&self) -> bool {
        self.existing
    }

    pub(crate) fn wants(&self, topic: Topic) -> bool {
        self.topics >> topic as u32 & 1 == 1
    }

    pub(crate) fn wants_code(&self, kind: Kind) -> bool {
        self.code_kinds >> kind as u32 & 1 == 1
    }

    pub(crate) fn follows(&self, node: &'static Node) -> bool {
        self.tag.as_ref().is_none_or(|tag| node.lineage().any(|it| it.id() == tag.known_id()))
    }

    /// With `followed`, the notice's tag does not matter.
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
                self.wants(Topic::CacheReset) && (self.tag.is_none() || self.topics != u32::MAX)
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

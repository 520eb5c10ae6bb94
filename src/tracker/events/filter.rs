//! Which events a subscriber wants.

use crate::tracker::code::Kind;
use crate::tracker::nodes::Node;
use crate::tracker::notices::{Interest, Topic};
use crate::tracker::tags::Tag;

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
        // The tag is registered now, so that the filter always means the same node.
        Filter { tag: Some(Tag::share(tag.node())), ..self }
    }

    pub(crate) fn replays(&self) -> bool {
        self.existing
    }

    pub(crate) fn wants(&self, topic: Topic) -> bool {
        self.interest().wants(topic)
    }

    pub(crate) fn wants_code(&self, kind: Kind) -> bool {
        self.interest().wants_code(kind)
    }

    pub(crate) fn follows(&self, node: &'static Node) -> bool {
        self.interest().follows(node)
    }

    pub(super) fn interest(&self) -> Interest {
        let subtree = self.tag.as_ref().map(Tag::node);
        Interest { topics: self.topics, code_kinds: self.code_kinds, subtree }
    }
}

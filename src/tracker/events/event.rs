//! Events as subscribers get them.

use crate::tracker::code::{Kind, Placement};
use crate::tracker::nodes::Limit;
use crate::tracker::notices::ResetReason;
use crate::tracker::tags::Tag;
use std::sync::Arc;
use std::time::Instant;

/// Something that happened to memory or to generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When it took effect, or when the replay was taken.
    pub time: Instant,
    /// What it was.
    pub kind: EventKind,
    /// Set for code that was added or moved.
    pub(crate) placement: Option<Placement>,
}

/// The effects, one for each piece that changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// Unknown addresses became reserved.
    #[non_exhaustive]
    Reserved {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// Whose they are.
        tag: Tag,
    },
    /// Reserved addresses became committed.
    #[non_exhaustive]
    Committed {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// Whose they are.
        tag: Tag,
    },
    /// Committed addresses became only reserved.
    #[non_exhaustive]
    Uncommitted {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// Whose they are.
        tag: Tag,
    },
    /// Addresses became unknown, whether or not they were committed.
    #[non_exhaustive]
    Released {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// Whose they were.
        tag: Tag,
    },
    /// Addresses went to another tag.
    #[non_exhaustive]
    Retagged {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// Whose they are now.
        tag: Tag,
        /// Whether they are committed, which a subscriber that follows `tag` could not know.
        committed: bool,
    },
    /// A huge block's mapping moved or changed its length. It is committed throughout.
    #[non_exhaustive]
    Remapped {
        /// Where it started.
        from: usize,
        /// How long it was.
        old_len: usize,
        /// Where it starts now, which may be the same.
        to: usize,
        /// How long it is now.
        new_len: usize,
        /// Whose it is.
        tag: Tag,
    },
    /// Code was added.
    #[non_exhaustive]
    CodeAdded {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
        /// The name that it was given.
        name: Arc<str>,
        /// What it is.
        kind: Kind,
    },
    /// Code was moved.
    #[non_exhaustive]
    CodeMoved {
        /// Where it started.
        from: usize,
        /// Where it starts now.
        to: usize,
        /// The length in bytes.
        len: usize,
    },
    /// Code was removed, overlapped by other code, or lost the memory under it.
    #[non_exhaustive]
    CodeRemoved {
        /// The first address.
        start: usize,
        /// The length in bytes.
        len: usize,
    },
    /// The queue overflowed. Forget what you knew; a replay follows.
    #[non_exhaustive]
    Lost {
        /// How many events were dropped.
        count: u64,
    },
    /// A thread gave back the free blocks that it had kept.
    #[non_exhaustive]
    CacheReset {
        /// The thread's id; on Linux, the kernel's.
        thread: u64,
        /// Why.
        reason: ResetReason,
        /// The size of those blocks.
        bytes: u64,
    },
    /// Charged bytes went past a limit, or came back under it.
    #[non_exhaustive]
    BudgetCrossed {
        /// Whose limit it is. `None` is the process.
        tag: Option<Tag>,
        /// Which of its limits.
        limit: Limit,
        /// Where the limit is; `u64::MAX` if it was just lifted.
        limit_bytes: u64,
        /// What is charged now.
        charged_bytes: u64,
        /// Whether that is past the limit.
        over: bool,
    },
    /// An allocation returned null.
    #[non_exhaustive]
    AllocationFailed {
        /// The size that was asked for.
        size: usize,
        /// Whose block it would have been.
        tag: Tag,
        /// Whether a hard limit refused it, and not the operating system.
        over_budget: bool,
    },
}

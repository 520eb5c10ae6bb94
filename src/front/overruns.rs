//! Asking whether a tag is past a limit.

use crate::tracker::budget;
use crate::tracker::tags::Node;
use crate::{Limit, Overrun, Tag, heap};

/// Like [`budget::passed`], but close to a limit it first has threads publish their counts. Usually
/// allocations see to that, and a process that only polls its budgets makes none.
#[inline]
fn passed(node: &'static Node) -> Option<(&'static Node, Limit, u64)> {
    if budget::is_in_doubt(node, heap::slack()) {
        heap::catch_up();
    }
    budget::passed(node)
}

impl Tag {
    /// Whether this tag, an ancestor or the process is past any of its limits.
    ///
    /// It costs a few loads for each level of the name. Close to a limit it also publishes the counts
    /// of this thread and, about once a second, those of idle ones.
    #[inline]
    pub fn over_budget(&self) -> bool {
        passed(self.node()).is_some()
    }

    /// Whose limit makes [`Tag::over_budget`] true: the nearest tag's, and its most severe.
    pub fn overrun(&self) -> Option<Overrun> {
        passed(self.node()).map(|(node, limit, charged)| budget::overrun(node, limit, charged))
    }
}

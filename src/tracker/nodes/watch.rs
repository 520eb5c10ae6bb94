//! The record through which those who act on limits hear that a tag's figure has changed.

use crate::os::{Link, Solo};

/// Who listens. Each has watches and a list of changes of its own.
#[derive(Clone, Copy)]
pub(crate) enum Watcher {
    Futures,
    Reclaimers,
}

impl Watcher {
    pub(in crate::tracker) const ALL: [Watcher; 2] = [Watcher::Futures, Watcher::Reclaimers];
    pub(in crate::tracker) const COUNT: usize = Watcher::ALL.len();
}

/// It is never freed, and serves one tag after another. So a thread that still has it from an earlier
/// tag only causes a needless look at the present one.
pub(crate) struct Watch {
    /// What its watcher knows the tag by.
    pub key: u32,
    /// These two are set under the budgets' lock, while it is not listed.
    pub(in crate::tracker) is_listed: Solo<u8>,
    pub(in crate::tracker) next: Link<Watch>,
}

impl Watch {
    pub(crate) fn new(key: u32) -> Watch {
        Watch { key, is_listed: Solo::<u8>::new(0), next: Link::none() }
    }
}

//! What those who act on limits need to know of a tag or the process.

use super::{FOLLOWS_CGROUP, exactly_charged, overrun};
use crate::os::atomic::Ordering::Relaxed;
use crate::tracker::counting::crossings::charged;
use crate::tracker::nodes::{Limit, Node, builtin};
use crate::tracker::overrun::Overrun;
use crate::tracker::tags::Tag;
use std::marker::PhantomData;

/// A tag with its descendants, or the process. It borrows a handle that keeps it open.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a>(&'static Node, PhantomData<&'a Tag>);

impl<'a> Holder<'a> {
    pub(crate) fn of(tag: &'a Tag) -> Holder<'a> {
        Holder(tag.node(), PhantomData)
    }

    /// Whose limit it is.
    pub(crate) fn behind(overrun: &'a Overrun) -> Holder<'a> {
        overrun.tag.as_ref().map_or(Holder(&builtin::PROCESS, PhantomData), Holder::of)
    }

    /// Itself, its parent and so on, up to the process.
    pub(crate) fn lineage(self) -> impl Iterator<Item = Holder<'a>> {
        self.0.lineage().map(|node| Holder(node, PhantomData))
    }

    pub(crate) fn is(self, other: Holder<'_>) -> bool {
        self.0.is(other.0)
    }

    pub(crate) fn contains(self, tag: &Tag) -> bool {
        self.0.contains(tag.node())
    }

    /// Sorts descendants before their ancestors, and is equal only for the same holder.
    pub(crate) fn inner_first(self) -> (u8, u32) {
        (u8::MAX - self.0.depth(), self.0.id().bits())
    }

    /// What its limits act on, as far as it was published. It takes no lock.
    pub(crate) fn charged(self) -> u64 {
        charged(self.0)
    }

    /// It takes the registry's lock.
    pub(crate) fn exactly_charged(self) -> u64 {
        exactly_charged(self.0)
    }

    /// The limit of that kind, or `u64::MAX`.
    pub(crate) fn limit(self, kind: Limit) -> u64 {
        self.0.limits.of(kind)
    }

    /// Whether its limits act on a cgroup's working set, which falls only once free pages are purged.
    pub(crate) fn follows_cgroup(self) -> bool {
        self.0.is(&builtin::PROCESS) && FOLLOWS_CGROUP.load(Relaxed) != 0
    }

    pub(crate) fn overrun(self, kind: Limit, charged_bytes: u64) -> Overrun {
        overrun(self.0, kind, charged_bytes)
    }
}

//! A way back to a tag that does not keep it open.

use super::Tag;
use super::registry;
use crate::tracker::nodes::{TagId, directory};

#[derive(Clone, Copy)]
pub(crate) struct WeakTag {
    id: TagId,
    /// Tells a transient tag from later ones with its id.
    serial: u32,
}

impl WeakTag {
    pub(crate) fn new(tag: &Tag) -> WeakTag {
        WeakTag { id: tag.id(), serial: tag.node().serial.get() }
    }

    /// A handle, unless the tag has closed. For a transient tag it takes the registry's lock.
    pub(crate) fn upgrade(self) -> Option<Tag> {
        if !self.id.is_transient() {
            return Some(Tag::adopt(directory::node(self.id)));
        }
        registry::locked(|_| {
            let node = directory::node(self.id);
            let is_same = node.id() == self.id && node.serial.get() == self.serial;
            (is_same && node.try_retain()).then(|| Tag::adopt(node))
        })
    }
}

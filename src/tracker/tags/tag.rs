//! The public handle to a tag.

use super::registry::{self, Namer};
use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::{Acquire, Release};
use crate::tracker::nodes::{Node, TagId, directory};
use std::fmt;
use std::hash::{Hash, Hasher};

/// A category of memory, such as `db/cache`.
///
/// A block belongs to the tag that was current when it was allocated, whichever thread frees or
/// reallocates it. One name is one tag, and `/` nests.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// static CACHE: nmt::Tag = nmt::Tag::new("db/cache");
///
/// let page = CACHE.scope(|| vec![0u8; 8192]);
/// assert_eq!(nmt::Tag::named("db")?.usage().live_bytes, 8192);
/// # Ok::<(), nmt::Error>(())
/// ```
pub struct Tag {
    /// A tag from [`Tag::new`] has no id until its first use. A transient id holds a reference.
    id: AtomicU32,
    /// Empty for a transient tag, whose name's memory is reused after the close. A reference in here
    /// would have to stay valid to the end of any function that was given the handle, and the tag may
    /// close earlier.
    name: &'static str,
}

impl Tag {
    /// A tag with a valid name, which is looked up at its first use.
    pub(in crate::tracker) const fn unregistered(name: &'static str) -> Tag {
        Tag { id: AtomicU32::new(TagId::NONE.bits()), name }
    }

    /// The whole name, such as `db/cache`.
    #[allow(unsafe_code)]
    pub fn name(&self) -> &str {
        match self.transient_id().and_then(|id| directory::node(id).name.get()) {
            // SAFETY: this handle keeps its tag open, and so in the group that has a reference to the
            // text. The result borrows the handle.
            Some(text) => unsafe { text.as_str_unchecked() },
            None => self.name,
        }
    }

    /// Whether there was no room for this static tag, so that it counts under the overflow row.
    pub(in crate::tracker) fn has_overflowed(&self, node: &Node) -> bool {
        node.id() == TagId::OVERFLOW && self.name != TagId::OVERFLOW.builtin_name()
    }

    /// Takes over a reference that the caller has, if the tag is transient.
    #[inline]
    pub(crate) fn adopt(node: &'static Node) -> Tag {
        let name = node.lasting_name().unwrap_or_default();
        Tag { id: AtomicU32::new(node.id().bits()), name }
    }

    /// Another handle to a tag that the caller keeps open.
    pub(crate) fn share(node: &'static Node) -> Tag {
        if node.id().is_transient() {
            node.retain();
        }
        Tag::adopt(node)
    }

    /// The nearest open tag that `id` counts for. It takes a stripe.
    ///
    /// Dropping a handle may close the tag, so it must not happen under any lock.
    pub(crate) fn of(id: TagId) -> Tag {
        directory::with_node(id, Tag::nearest)
    }

    /// A handle to a tag that cannot close just now, or to its heir if it is about to.
    pub(crate) fn nearest(node: &'static Node) -> Tag {
        Tag::adopt(node.retain_nearest())
    }

    /// The id, or [`TagId::NONE`] before the first use. No thread has an account for that, so the
    /// fast path of `enter` needs no test for it.
    #[inline(always)]
    pub(crate) fn known_id(&self) -> TagId {
        // Pairs with the store in `register`: whoever sees the id finds its node.
        TagId::from_bits(self.id.load(Acquire))
    }

    #[inline]
    pub(crate) fn id(&self) -> TagId {
        match self.known_id() {
            TagId::NONE => self.register(),
            id => id,
        }
    }

    #[cold]
    fn register(&self) -> TagId {
        let id = match registry::named(self.name, Namer::Program) {
            Ok(node) => node.id(),
            // This id is not stored, so that the name gets its own tag once there is room.
            Err(_) => return TagId::OVERFLOW,
        };
        // Pairs with the load in `known_id`.
        self.id.store(id.bits(), Release);
        id
    }

    #[inline]
    pub(crate) fn node(&self) -> &'static Node {
        directory::node(self.id())
    }

    fn transient_id(&self) -> Option<TagId> {
        Some(self.known_id()).filter(|id| id.is_transient())
    }
}

impl Clone for Tag {
    fn clone(&self) -> Tag {
        if let Some(id) = self.transient_id() {
            directory::node(id).retain();
        }
        Tag { id: AtomicU32::new(self.known_id().bits()), name: self.name }
    }
}

impl Drop for Tag {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.transient_id() {
            registry::release(directory::node(id));
        }
    }
}

impl PartialEq for Tag {
    fn eq(&self, other: &Tag) -> bool {
        self.transient_id() == other.transient_id()
            && (std::ptr::eq(self.name, other.name) || self.name == other.name)
    }
}

impl Eq for Tag {}

impl Hash for Tag {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name, self.transient_id()).hash(state);
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tag").field(&self.name()).finish()
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

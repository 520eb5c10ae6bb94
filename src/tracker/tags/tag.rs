//! The public handle to a tag.

use super::name::{self, Flaw};
use super::registry::{self, Shortage};
use super::{Node, TagId, builtin, directory};
use crate::os::Errno;
use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::{Acquire, Release};
use crate::{Error, ErrorKind};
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
    /// `NONE` until a tag from [`Tag::new`] is first used. A transient id holds a reference.
    id: AtomicU32,
    /// Empty for a transient tag. Its name's memory is reused after the close, which may come while
    /// a function that was given the handle still runs, and with it any reference in here.
    name: &'static str,
}

impl Tag {
    /// The tag with this name, for a `static`. It has a row from its first use.
    ///
    /// # Panics
    /// If the name is not 1 to 255 bytes in at most 8 non-empty parts without control characters,
    /// or is in the `nmt` subtree. In a `static` that is a compile error:
    ///
    /// ```compile_fail,E0080
    /// static BAD: nmt::Tag = nmt::Tag::new("db//cache");
    /// ```
    pub const fn new(name: &'static str) -> Tag {
        if let Err(flaw) = name::check(name) {
            panic!("{}", flaw.rule());
        }
        Tag { id: AtomicU32::new(TagId::NONE.bits()), name }
    }

    /// The tag with a name that is known at run time. It lasts for the process.
    ///
    /// # Errors
    /// If the name breaks the rules of [`Tag::new`], or 60,000 tags are open.
    pub fn named(name: &str) -> Result<Tag, Error> {
        name::check(name).map_err(|flaw| flaw.error(name))?;
        Tag::made(registry::named(name))
    }

    /// The child named `part`, which has no `/`. The child of a transient tag is transient.
    ///
    /// # Errors
    /// As for [`Tag::named`].
    pub fn child(&self, part: &str) -> Result<Tag, Error> {
        Tag::made(registry::child(self.parent_of(part)?, part))
    }

    /// A new child for one request or query. Transient tags with one name share a row.
    ///
    /// It closes when its last handle, guard, charge and child are gone. Its cumulative counts and
    /// surviving memory then count as its parent's own.
    ///
    /// # Errors
    /// As for [`Tag::named`].
    pub fn transient(&self, part: &str) -> Result<Tag, Error> {
        Tag::made(registry::transient(self.parent_of(part)?, part))
    }

    /// The whole name, such as `db/cache`.
    pub fn name(&self) -> &str {
        self.transient_id().map_or(self.name, |id| directory::node(id).name())
    }

    fn parent_of(&self, part: &str) -> Result<&'static Node, Error> {
        let node = self.users_node()?;
        if node.id() == TagId::OVERFLOW && self.name() != node.name() {
            return Err(Shortage::Tags.into());
        }
        name::check_part(part, node.name().len(), node.depth.get().into())
            .map_err(|flaw| flaw.error(part))?;
        Ok(node)
    }

    fn made(node: Result<&'static Node, Shortage>) -> Result<Tag, Error> {
        Ok(Tag::adopt(node?))
    }

    /// Takes over a reference that the caller has, if the tag is transient.
    #[inline]
    pub(crate) fn adopt(node: &'static Node) -> Tag {
        let name = if node.id().is_transient() { "" } else { node.name() };
        Tag { id: AtomicU32::new(node.id().bits()), name }
    }

    /// Another handle to a tag that the caller keeps open.
    pub(crate) fn share(node: &'static Node) -> Tag {
        if node.id().is_transient() {
            node.retain();
        }
        Tag::adopt(node)
    }

    /// A handle to a tag that cannot close just now, unless it has no reference left.
    pub(crate) fn try_share(node: &'static Node) -> Option<Tag> {
        (!node.id().is_transient() || node.try_retain()).then(|| Tag::adopt(node))
    }

    /// The nearest open tag that `id` counts for. The caller holds no stripe.
    ///
    /// Dropping a handle may close the tag, so it must not happen under any lock.
    pub(crate) fn of(id: TagId) -> Tag {
        directory::with_node(id, Tag::nearest)
    }

    /// A handle to a tag that cannot close just now, or to its parent if it is about to.
    pub(crate) fn nearest(node: &'static Node) -> Tag {
        // A lasting ancestor always gives one.
        node.lineage().find_map(Tag::try_share).unwrap_or_else(|| Tag::adopt(&builtin::UNTAGGED))
    }

    /// The id, or `NONE` before the first use.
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
        let id = match registry::named(self.name) {
            Ok(node) => node.id(),
            // There may be room later, and one name must stay one tag.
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

    /// The node, unless it is in the `nmt` subtree.
    pub(crate) fn users_node(&self) -> Result<&'static Node, Error> {
        let node = self.node();
        if node.id().is_nmt() { Err(Flaw::Reserved.error(self.name)) } else { Ok(node) }
    }

    fn transient_id(&self) -> Option<TagId> {
        Some(self.known_id()).filter(|id| id.is_transient())
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Error {
        match shortage {
            Shortage::Tags => {
                Error::new(ErrorKind::TooManyTags, "cannot make a tag: 60,000 are open already")
            }
            Shortage::Memory => Error::refused("cannot make a tag", Errno::NO_MEMORY),
        }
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

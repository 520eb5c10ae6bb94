//! Making tags from names, and naming a transient tag's heir.

use super::error::{Error, ErrorKind};
use super::name::{self, Flaw};
use super::nodes::Node;
use super::tags::Tag;
use super::tags::heirs::{self, Obstacle};
use super::tags::registry::{self, Namer, Shortage};
use crate::os::Errno;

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
        Tag::unregistered(name)
    }

    /// The tag with a name that is known at run time. It lasts for the process.
    ///
    /// # Errors
    /// If the name breaks the rules of [`Tag::new`], or 60,000 tags are open.
    pub fn named(name: &str) -> Result<Tag, Error> {
        name::check(name).map_err(|flaw| flaw.error(name))?;
        Ok(Tag::adopt(registry::named(name, Namer::Program)?))
    }

    /// Like [`Tag::named`], but the tag stays [unused](Node::is_unused) until the program names it.
    pub(crate) fn named_by_environment(name: &str) -> Result<Tag, Error> {
        name::check(name).map_err(|flaw| flaw.error(name))?;
        Ok(Tag::adopt(registry::named(name, Namer::Environment)?))
    }

    /// The child named `part`, which has no `/`. The child of a transient tag is transient.
    ///
    /// # Errors
    /// As for [`Tag::named`].
    pub fn child(&self, part: &str) -> Result<Tag, Error> {
        Ok(Tag::adopt(registry::child(self.parent_of(part)?, part)?))
    }

    /// A new child for one request or query. Transient tags with one name share a row.
    ///
    /// It closes when its last handle, guard, charge and child are gone. Its cumulative counts and
    /// surviving memory then count as its parent's own, unless [`Tag::close_into`] names another heir.
    ///
    /// # Errors
    /// As for [`Tag::named`].
    pub fn transient(&self, part: &str) -> Result<Tag, Error> {
        Ok(Tag::adopt(registry::transient(self.parent_of(part)?, part)?))
    }

    /// Gives up this handle, and has all that survives of this transient tag and of its descendants
    /// count under `to` once it closes. That is at once if this was the last handle.
    ///
    /// No block is copied or visited. Cumulative counts go to the parent, as at any close, and no limit
    /// of `to` refuses the rest. `to` stays open until then. Of several calls, the last one holds.
    ///
    /// ```
    /// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
    /// let (queries, cache) = (nmt::Tag::named("queries")?, nmt::Tag::named("cache")?);
    /// let query = queries.transient("query")?;
    /// let result = query.scope(|| vec![0u8; 1 << 20]);
    /// query.close_into(&cache)?;
    /// assert_eq!((queries.usage().live_bytes, cache.usage().live_bytes), (0, 1 << 20));
    /// # Ok::<(), nmt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this tag is lasting, `to` is inside it or in the `nmt` subtree, `to` could not close before
    /// this tag has, or more than 64 hand-overs into transient tags would follow one another. The
    /// handle is then just dropped.
    pub fn close_into(self, to: &Tag) -> Result<(), Error> {
        let (node, heir) = (self.node(), to.users_node()?);
        heirs::appoint(node, heir).map_err(|obstacle| {
            let (kind, why) = match obstacle {
                Obstacle::Lasting => (ErrorKind::InvalidInput, "only a transient tag closes"),
                Obstacle::Inside => (ErrorKind::InvalidInput, "that is inside the tag itself"),
                Obstacle::Loop => (ErrorKind::InvalidInput, "the hand-overs would form a loop"),
                Obstacle::TooLong => (
                    ErrorKind::LimitReached,
                    "at most 64 hand-overs into transient tags may follow one another",
                ),
            };
            Error::formatted(kind, format_args!("cannot close `{self}` into `{to}`: {why}"))
        })
    }

    fn parent_of(&self, part: &str) -> Result<&'static Node, Error> {
        let node = self.users_node()?;
        if self.has_overflowed(node) {
            return Err(Shortage::Tags.into());
        }
        name::check_part(part, self.name().len(), node.depth().into())
            .map_err(|flaw| flaw.error(part))?;
        Ok(node)
    }

    /// The node, unless it is in the `nmt` subtree.
    pub(crate) fn users_node(&self) -> Result<&'static Node, Error> {
        let node = self.node();
        if node.id().is_nmt() { Err(Flaw::Reserved.error(self.name())) } else { Ok(node) }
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

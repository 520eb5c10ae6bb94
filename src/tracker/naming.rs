//! Making tags from names.

use super::error::{Error, ErrorKind};
use super::name::{self, Flaw};
use super::nodes::Node;
use super::tags::Tag;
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
        Tag::made(registry::named(name, Namer::Program))
    }

    /// Like [`Tag::named`], but the tag stays [unused](Node::is_unused) until the program names it.
    pub(crate) fn named_by_environment(name: &str) -> Result<Tag, Error> {
        name::check(name).map_err(|flaw| flaw.error(name))?;
        Tag::made(registry::named(name, Namer::Environment))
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

    fn parent_of(&self, part: &str) -> Result<&'static Node, Error> {
        let node = self.users_node()?;
        if self.has_overflowed(node) {
            return Err(Shortage::Tags.into());
        }
        name::check_part(part, self.name().len(), node.depth().into())
            .map_err(|flaw| flaw.error(part))?;
        Ok(node)
    }

    fn made(node: Result<&'static Node, Shortage>) -> Result<Tag, Error> {
        Ok(Tag::adopt(node?))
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

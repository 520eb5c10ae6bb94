//! Tags: their names, their tree, and what becomes of a transient one.

pub(crate) mod builtin;
mod directory;
mod name;
mod node;
pub(crate) mod registry;
mod tag;

pub(crate) use directory::{after_fork, apply, before_fork, stripe, with_node};
pub(crate) use node::{Node, TagId};
pub use tag::Tag;

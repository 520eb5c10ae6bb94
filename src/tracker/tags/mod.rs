//! Opening and closing tags, and the handle to one.

mod fork;
pub(super) mod heirs;
pub(crate) mod registry;
mod table;
mod tag;
mod weak;

pub(crate) use super::counting::apply;
pub(crate) use super::nodes::directory::{lasting_heir, release_id, with_node};
pub(crate) use super::nodes::{Node, builtin};
pub(crate) use fork::locks;
pub use tag::Tag;
pub(crate) use weak::WeakTag;

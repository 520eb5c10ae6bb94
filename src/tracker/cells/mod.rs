//! What metadata is made of: records of atomics, and the lists, trees, tables and strings among them.

pub(crate) mod avl;
mod branch;
mod layout;
mod list;
pub(super) mod text;
mod zeroable;

pub(crate) use branch::Branch;
pub(crate) use layout::{Key, Layout, layout};
pub(super) use list::{List, Listed, Neighbours};
pub(crate) use zeroable::{Zeroable, zeroable};

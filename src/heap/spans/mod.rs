//! Spans and blocks: size classes, descriptors, labels, and the bits that say which blocks are free.
//!
//! Nothing is ever written to a free block. So a free touches no cold memory, pages that are shared
//! with a forked process stay so, and the pages between survivors can go back without more ado.

mod bits;
mod class;
mod descriptor;
mod holes;
mod label;
mod list;
mod live;
mod locked;
mod tenant;

pub(super) use class::{AnyClass, Class, PerClass, Small};
pub(super) use descriptor::{Content, Span};
pub(super) use label::{Label, LabelCell};
pub(super) use list::{ByAge, ByClass};
pub(crate) use live::Live;
pub(super) use live::{FreeBlock, Released};
pub(super) use locked::{FreeBlocks, LockedSpan};
pub(super) use tenant::{Home, Lifetime, Mark, Tenant};

crate::tracker::layout! {
    .and(class::LAYOUT)
    .and(descriptor::LAYOUT)
    .and(label::LAYOUT)
    .and(tenant::LAYOUT)
}

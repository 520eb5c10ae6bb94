//! Spans and blocks: size classes, descriptors, labels and free lists. Nothing here knows of heaps,
//! which a descriptor names only by their addresses.

mod block;
mod class;
mod descriptor;
mod holes;
mod label;
mod list;
mod live;
mod role;

pub(super) use block::{FreeBlock, FreeList, OwnList, Refused};
pub(super) use class::{AnyClass, Class, PerClass, Small};
pub(super) use descriptor::{Content, Descriptor, Home, LockedSpan, OwnSpan, Single, Span};
pub(super) use label::{Label, LabelCell};
pub(super) use list::{ByAge, ByClass};
pub(crate) use live::Live;
pub(super) use live::Released;
pub(super) use role::Role;

crate::tracker::layout! {
    .and(class::LAYOUT)
    .and(descriptor::LAYOUT)
    .and(label::LAYOUT)
}

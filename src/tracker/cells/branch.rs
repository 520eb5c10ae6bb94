//! One level of a sparse table in metadata, so that a large index costs only what is used of it.

use super::zeroable::{Zeroable, zeroable};
use crate::os::Link;

/// 256 links, chosen by the low byte of an index. It has one writer at a time, and any reader.
pub(crate) struct Branch<T: 'static>([Link<T>; 256]);

zeroable!(Branch<T: Sync> { 0 });

impl<T> Branch<T> {
    pub(crate) const fn new() -> Self {
        Branch([const { Link::none() }; 256])
    }

    #[inline]
    pub(crate) fn link(&self, index: usize) -> &Link<T> {
        &self.0[index % 256]
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&'static T> {
        self.link(index).get()
    }

    /// The target at `index`, which `make` provides if there is none yet.
    pub(crate) fn get_or_make(
        &self,
        index: usize,
        make: impl FnOnce() -> Option<&'static T>,
    ) -> Option<&'static T>
    where
        T: Zeroable,
    {
        self.get(index).or_else(|| make().inspect(|made| self.link(index).set(Some(made))))
    }
}

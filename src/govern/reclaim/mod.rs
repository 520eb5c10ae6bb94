//! Reclaimers: the program's ways to free memory, which nmt calls when a limit is passed.

mod entry;
mod errand;
mod pressure;
mod retry;
mod roster;
mod round;

pub(super) use errand::{Errand, Progress};
pub(super) use pressure::{is_any_under, send};
pub use retry::reclaiming;

use super::worker::RECLAIM;
use crate::{Error, Tag};
use entry::Entry;
use std::fmt;
use std::sync::Arc;

/// Keeps a reclaimer registered, and its tag open: see [`Tag::on_pressure`].
///
/// Dropping it never waits. A call that has begun runs to its end, and is the last.
#[must_use = "the reclaimer is no longer called once this is dropped"]
pub struct Reclaimer(Arc<Entry>);

impl Tag {
    /// Registers a way to free about that many bytes of this tag, until the [`Reclaimer`] is dropped.
    ///
    /// While a soft or hard limit at or above the tag is passed, or a cgroup's share, nmt calls the
    /// reclaimers under it on a thread of its own, largest holder first, and before it ends any limited
    /// future. [`reclaiming`] calls them on its caller's thread.
    ///
    /// `reclaim` runs with this tag current, outside the allocator and its locks, and one call at a
    /// time. It may allocate, free, panic, do nothing, or drop its own handle.
    ///
    /// ```
    /// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
    /// use std::sync::{Arc, Mutex};
    ///
    /// let (cache, pages) = (nmt::Tag::named("cache")?, Arc::new(Mutex::new(Vec::<Vec<u8>>::new())));
    /// cache.set_budget(nmt::Budget::unlimited().soft(64 << 20));
    /// let _reclaimer = cache.on_pressure(move |bytes| {
    ///     let mut pages = pages.lock().unwrap();
    ///     let keep = pages.len().saturating_sub(bytes.div_ceil(8192) as usize);
    ///     pages.truncate(keep);
    /// })?;
    /// # Ok::<(), nmt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tag is in the `nmt` subtree, or the thread cannot be started.
    pub fn on_pressure(
        &self,
        reclaim: impl FnMut(u64) + Send + 'static,
    ) -> Result<Reclaimer, Error> {
        self.users_node()?;
        RECLAIM
            .start(pressure::relieve)
            .map_err(|error| Error::io("cannot start the reclaimers' thread", error))?;
        Ok(Reclaimer(roster::with(|roster| roster.register(self, reclaim))))
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        self.0.retire();
        roster::with(|roster| roster.remove(&self.0));
    }
}

impl fmt::Debug for Reclaimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reclaimer").field("tag", &self.0.tag).finish_non_exhaustive()
    }
}

//! Recording the effect of a system call that runs under no lock.

use super::model::{NODES_PER_CHANGE, SPACE};
use super::ranges::Change;
use crate::os::{Errno, Extent};

/// Metadata that is set aside for one change to a mapping of nmt's, so that recording it cannot fail.
///
/// Making, keeping and dropping it each take the space lock.
pub(crate) struct Promise(());

impl Promise {
    pub(crate) fn make() -> Result<Promise, Errno> {
        let mut space = SPACE.lock();
        space.stock_ranges(NODES_PER_CHANGE)?;
        space.promised += NODES_PER_CHANGE;
        Ok(Promise(()))
    }

    /// Records the change. If it is a commit, all of `extent` is reserved.
    pub(crate) fn record(self, extent: Extent, change: Change) {
        std::mem::forget(self);
        let mut space = SPACE.lock();
        space.promised -= NODES_PER_CHANGE;
        space.record(extent, change);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        SPACE.lock().promised -= NODES_PER_CHANGE;
    }
}

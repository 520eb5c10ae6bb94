//! A request that the reclaimers under a limit go first, and its answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The sender keeps one copy, and the reclaimers' thread the other for as long as it is at work. The
/// flag guards no data, so its accesses are relaxed.
#[derive(Clone, Default)]
pub(in crate::govern) struct Errand(Arc<AtomicBool>);

pub(in crate::govern) enum Progress {
    UnderWay,
    /// The limit was met. If it is passed now, that is new.
    Done,
    /// Every reclaimer was called, and none freed anything.
    Exhausted,
}

impl Errand {
    pub(in crate::govern) fn progress(&self) -> Progress {
        match (Arc::strong_count(&self.0), self.0.load(Relaxed)) {
            (_, true) => Progress::Exhausted,
            (1, false) => Progress::Done,
            (_, false) => Progress::UnderWay,
        }
    }

    pub(super) fn give_up(self) {
        self.0.store(true, Relaxed);
    }
}

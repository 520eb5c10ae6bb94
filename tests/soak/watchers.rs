//! The readers that run beside the work.

use nmt::events::{self, EventKind, Filter, Subscription};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct Watchers {
    subscription: Subscription,
    commits: Arc<AtomicU64>,
}

impl Watchers {
    pub fn start() -> Watchers {
        let commits = Arc::new(AtomicU64::new(0));
        let seen = Arc::clone(&commits);
        let subscription = events::subscribe(Filter::all(), move |event| {
            seen.fetch_add(matches!(event.kind, EventKind::Committed { .. }).into(), Relaxed);
        });
        Watchers { subscription: subscription.unwrap(), commits }
    }

    pub fn stop(self) {
        self.subscription.flush();
        assert!(self.commits.load(Relaxed) > 0);
    }
}

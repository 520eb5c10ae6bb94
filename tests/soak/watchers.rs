//! The readers that run beside the work.

use nmt::events::{self, EventKind, Filter, Subscription};
use nmt::sampler::{Config, Recorder, Sampler};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub struct Watchers {
    subscription: Subscription,
    commits: Arc<AtomicU64>,
    sampler: Sampler,
}

fn recording() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("soak-{}.nmt", std::process::id()))
}

impl Watchers {
    pub fn start() -> Watchers {
        let commits = Arc::new(AtomicU64::new(0));
        let seen = Arc::clone(&commits);
        let subscription = events::subscribe(Filter::all(), move |event| {
            seen.fetch_add(matches!(event.kind, EventKind::Committed { .. }).into(), Relaxed);
        });
        #[cfg(feature = "profile")]
        nmt::profile::start(256 << 10).unwrap();
        let config = Config::new().interval(Duration::from_millis(100));
        let sampler = Sampler::start(config.record(Recorder::new(recording()))).unwrap();
        Watchers { subscription: subscription.unwrap(), commits, sampler }
    }

    pub fn stop(self) {
        self.subscription.flush();
        assert!(self.commits.load(Relaxed) > 0);
        self.sampler.sample_now();
        assert!(!self.sampler.samples().is_empty());
        assert!(nmt::resident().unwrap().tag("soak").unwrap() > 0);
        drop(self.sampler);
        std::fs::remove_file(recording()).unwrap();
        #[cfg(feature = "profile")]
        {
            assert!(!nmt::profile::pprof().unwrap().is_empty());
            nmt::profile::stop();
        }
    }
}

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
    /// With `exports` there is a recording and a profile, whose symbols take a debug build seconds.
    pub fn start(exports: bool) -> Watchers {
        let commits = Arc::new(AtomicU64::new(0));
        let seen = Arc::clone(&commits);
        let subscription = events::subscribe(Filter::all(), move |event| {
            seen.fetch_add(matches!(event.kind, EventKind::Committed { .. }).into(), Relaxed);
        });
        #[cfg(feature = "profile")]
        nmt::profile::start(256 << 10).unwrap();
        let config = Config::new().interval(Duration::from_millis(100));
        let config = if exports { config.record(Recorder::new(recording())) } else { config };
        let sampler = Sampler::start(config).unwrap();
        Watchers { subscription: subscription.unwrap(), commits, sampler }
    }

    pub fn stop(self) {
        self.subscription.flush();
        assert!(self.commits.load(Relaxed) > 0);
        self.sampler.sample_now();
        assert!(!self.sampler.samples().is_empty());
        assert!(nmt::resident().unwrap().tag("soak").unwrap() > 0);
        let exports = self.sampler.recording_path().is_some();
        drop(self.sampler);
        if exports {
            std::fs::remove_file(recording()).unwrap();
            #[cfg(feature = "profile")]
            assert!(!nmt::profile::pprof().unwrap().is_empty());
        }
        #[cfg(feature = "profile")]
        nmt::profile::stop();
        drop(self.subscription);
        // A recorder does not wait for its thread that takes details, and while that runs the
        // standard library keeps a copy of its name, which would move the baseline.
        let is_running = |thread: std::io::Result<std::fs::DirEntry>| {
            std::fs::read(thread.unwrap().path().join("comm"))
                .is_ok_and(|it| it == b"nmt-details\n")
        };
        while std::fs::read_dir("/proc/self/task").unwrap().any(is_running) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

//! nmt's own threads. All of them start here, so that none can harm the program that it watches.

mod memory;
mod signals;

pub(crate) use memory::{ALL_REFUSALS, Refusals, patiently};

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::front::scope::as_reader;

/// One of nmt's threads. Dropping this lets it run on.
#[derive(Debug)]
pub(crate) struct Thread {
    handle: JoinHandle<()>,
    refusals: Arc<Refusals>,
}

impl Thread {
    pub(crate) fn refusals(&self) -> &Arc<Refusals> {
        &self.refusals
    }

    pub(crate) fn join(self) {
        // A panic on that thread has been printed, and is no reason for another here.
        let _ = self.handle.join();
    }
}

/// Starts a thread that has signals blocked from its first instruction. `body` does nmt's own work
/// inside [`patiently`].
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    as_reader(|| {
        let refusals = Arc::<Refusals>::default();
        let shared = Arc::clone(&refusals);
        let start = move || {
            memory::enrol(shared);
            body();
        };
        // A new thread inherits its creator's mask. If it set its own, a signal could come first.
        let handle = signals::blocked(|| thread::Builder::new().name(name.into()).spawn(start))?;
        Ok(Thread { handle, refusals })
    })
}

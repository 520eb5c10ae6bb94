//! nmt's own threads. All of them start here, so that none can harm the program that it watches.

mod signals;

use std::io;
use std::thread::{self, JoinHandle};

use crate::front::scope::as_reader;

/// Starts a thread that has signals blocked from its first instruction.
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // A new thread inherits its creator's mask. If it set its own, a signal could come first.
    signals::blocked(|| as_reader(|| thread::Builder::new().name(name.into()).spawn(body)))
}

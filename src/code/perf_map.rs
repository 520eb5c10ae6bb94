//! Writes the file from which `perf report` learns the names of generated code.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use nmt_model::text::one_line;

use super::output::{Output, Sharing, Status};
use crate::Error;
use crate::background::patiently;
use crate::events::{self, Event, EventKind, Filter, Subscription, Topic};

/// Keeps a perf map up to date, until it is dropped. The file stays, for `perf report` to read.
///
/// The map has a line `START SIZE name` for the code that exists when it starts, and for each
/// piece of code that is added or moved after that. The format cannot take a line back, so an
/// address that is reused for other code has several names. [`JitDump`](super::JitDump) has not.
///
/// ```no_run
/// let map = nmt::code::PerfMap::start()?;
/// nmt::code::add(0x7000_0000, 64, "fibonacci", nmt::code::Kind::Function)?;
/// map.flush()?;
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the map is only written while this lives"]
pub struct PerfMap {
    subscription: Subscription,
    status: Arc<Status>,
}

impl PerfMap {
    /// Starts writing `/tmp/perf-<pid>.map`, where perf looks for it.
    ///
    /// # Errors
    ///
    /// As for [`start_at`](PerfMap::start_at).
    pub fn start() -> Result<PerfMap, Error> {
        PerfMap::start_at(format!("/tmp/perf-{}.map", std::process::id()))
    }

    /// Starts writing the map to `path`. A new file is readable by its owner alone.
    ///
    /// If the process has the file open already, for another compiler, lines are added to it.
    /// Otherwise it is taken for a leftover of an earlier process with this id, and emptied.
    ///
    /// # Errors
    ///
    /// If the system is not Linux, or the file cannot be opened. Anyone can write to `/tmp`, so
    /// a symbolic link, a hard link, a pipe or another user's file is refused and left as it is.
    pub fn start_at(path: impl AsRef<Path>) -> Result<PerfMap, Error> {
        let output = Output::open("the perf map", path.as_ref(), Sharing::Append)?;
        let status = output.status();
        let mut writer = Writer { output, names: HashMap::new() };
        let filter = Filter::all().topics(Topic::CODE).with_existing();
        let subscription =
            events::subscribe(filter, move |event| patiently(|| writer.handle(event)))?;
        Ok(PerfMap { subscription, status })
    }

    /// The file that is being written.
    pub fn path(&self) -> &Path {
        self.status.path()
    }

    /// Returns once the file has a line for all code so far.
    ///
    /// # Errors
    ///
    /// If a write has failed. Nothing more is written after that. Also while the system refuses the
    /// writer memory, in which case the lines follow once there is some.
    pub fn flush(&self) -> Result<(), Error> {
        self.status.flush(&self.subscription)
    }
}

struct Writer {
    output: Output,
    /// The name of the code at each start, since a move does not repeat it.
    names: HashMap<usize, Arc<str>>,
}

impl Writer {
    fn handle(&mut self, event: &Event) {
        match &event.kind {
            EventKind::CodeAdded { start, len, name, .. } => {
                self.add(*start, *len, Arc::clone(name))
            }
            EventKind::CodeMoved { from, to, len, .. } => {
                if let Some(name) = self.names.remove(from) {
                    self.add(*to, *len, name);
                }
            }
            EventKind::CodeRemoved { start, .. } => drop(self.names.remove(start)),
            EventKind::Lost { .. } => self.names.clear(),
            _ => {}
        }
    }

    fn add(&mut self, start: usize, len: usize, name: Arc<str>) {
        // perf skips a line whose name is shorter than three bytes.
        let line = format!("{start:x} {len:x} {:3}\n", one_line(&name));
        // Each line is one write, so that another compiler's lines cannot land inside it.
        self.output.write(line.as_bytes());
        self.names.insert(start, name);
    }
}

//! Writes the file from which `perf report` learns the names of generated code.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::Error;
use crate::readers::background::patiently;
use crate::readers::events::{self, Event, EventKind, Filter, Subscription, Topic};
use crate::readers::text::one_line;

/// Keeps a perf map up to date, until it is dropped. The file stays, for `perf report` to read.
///
/// The map has a line `START SIZE name` for the code that exists when it starts, and for each
/// piece of code that is added or moved after that. The format cannot take a line back, so an
/// address that is reused for other code has several names.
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
    path: PathBuf,
    subscription: Subscription,
    failure: Arc<OnceLock<io::Error>>,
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
        let path = path.as_ref().to_path_buf();
        let failure = Arc::new(OnceLock::new());
        let mut writer =
            Writer { file: open(&path)?, names: HashMap::new(), failure: Arc::clone(&failure) };
        let filter = Filter::all().topics(Topic::CODE).with_existing();
        let subscription =
            events::subscribe(filter, move |event| patiently(|| writer.handle(event)))?;
        Ok(PerfMap { path, subscription, failure })
    }

    /// The file that is being written.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns once the file has a line for all code so far.
    ///
    /// # Errors
    ///
    /// If a write has failed. Nothing more is written after that. Also while the system refuses the
    /// writer memory, in which case the lines follow once there is some.
    pub fn flush(&self) -> Result<(), Error> {
        if !self.subscription.try_flush() {
            return Err(Error::io("cannot write the perf map", io::ErrorKind::OutOfMemory.into()));
        }
        match self.failure.get() {
            Some(cause) => {
                Err(unwritable(&self.path, io::Error::new(cause.kind(), cause.to_string())))
            }
            None => Ok(()),
        }
    }
}

struct Writer {
    file: File,
    /// The name of the code at each start, since a move does not repeat it.
    names: HashMap<usize, Arc<str>>,
    failure: Arc<OnceLock<io::Error>>,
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
        // Each line is one write, so that another compiler's lines cannot land inside it. Nothing is
        // written after a failure, which may have left half a line that the next one would corrupt.
        if self.failure.get().is_none()
            && let Err(cause) = self.file.write_all(line.as_bytes())
        {
            self.failure.get_or_init(|| cause);
        }
        self.names.insert(start, name);
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("cannot write the perf map {}", path.display()), cause)
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
fn open(path: &Path) -> Result<File, Error> {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    let refuse = |why: &str| io::Error::new(io::ErrorKind::AlreadyExists, why);
    let checked = || {
        // Without `O_NONBLOCK`, opening a pipe would wait for a reader.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let opened =
            File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path);
        let file = opened.map_err(|cause| match cause.raw_os_error() {
            Some(libc::ELOOP) => refuse("it is a symbolic link"),
            Some(libc::ENXIO) => refuse("it is not a regular file"),
            _ => cause,
        })?;
        // The checks ask the open file, since the path could be made to name another meanwhile.
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(refuse("it is not a regular file"));
        } else if found.nlink() != 1 {
            return Err(refuse("it is a hard link"));
        } else if found.uid() != rustix::process::geteuid().as_raw() {
            return Err(refuse("it belongs to another user"));
        }
        let descriptors =
            fs::read_dir(crate::readers::procfs::own("fd")).into_iter().flatten().flatten();
        let users = descriptors
            .filter_map(|descriptor| fs::metadata(descriptor.path()).ok())
            .filter(|other| (other.dev(), other.ino()) == (found.dev(), found.ino()));
        if found.len() > 0 && users.count() == 1 {
            file.set_len(0)?;
        }
        Ok(file)
    };
    checked().map_err(|cause| unwritable(path, cause))
}

#[cfg(not(all(target_os = "linux", not(nmt_portable))))]
fn open(_: &Path) -> Result<File, Error> {
    Err(Error::new(crate::ErrorKind::Unsupported, "a perf map needs Linux"))
}

//! Writes the file from which `perf inject --jit` learns generated code, and when it was where.

mod records;
#[cfg_attr(all(target_os = "linux", not(nmt_portable)), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(nmt_portable))), path = "unsupported.rs")]
mod system;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::listing::{self, MACHINE_CODE, MOST_BYTES, WantsBytes};
use super::output::{Output, Sharing, Status};
use crate::Error;
use crate::background::patiently;
use crate::events::{self, Event, EventKind, Filter, Subscription, Topic};
use crate::os::Extent;
use crate::tracker::events::{Arrival, Placement};
use crate::tracker::space::SPACE;
use records::{Records, Timestamp};
use system::Marker;

/// Keeps a jitdump up to date, until it is dropped. The file stays, for `perf inject --jit` to read.
///
/// It holds each piece of machine code with its bytes, its [lines](super::add_with_lines) and the
/// time at which it was added or moved. So perf can annotate the code, and tell apart the functions
/// that one address has held.
///
/// ```no_run
/// let dump = nmt::code::JitDump::start()?;
/// // Compile and run, under `perf record -k mono`.
/// dump.flush()?;
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the dump is only written while this lives"]
pub struct JitDump {
    subscription: Subscription,
    status: Arc<Status>,
    _bytes: WantsBytes,
    _marker: Marker,
}

impl JitDump {
    /// Starts writing `/tmp/jit-<pid>.dump`.
    ///
    /// # Errors
    ///
    /// As for [`start_in`](JitDump::start_in).
    pub fn start() -> Result<JitDump, Error> {
        JitDump::start_in("/tmp")
    }

    /// Starts writing `jit-<pid>.dump` in `folder`, where `perf inject` will add a file for each piece
    /// of code. It returns once the code that exists has been written.
    ///
    /// A new file is readable by its owner alone. One that an earlier writer left is emptied.
    ///
    /// # Errors
    ///
    /// If the system is not Linux, the file cannot be written, the folder is mounted `noexec`, or
    /// the process is writing that file already. A symbolic link, a hard link, a pipe or another
    /// user's file is refused and left as it is.
    pub fn start_in(folder: impl AsRef<Path>) -> Result<JitDump, Error> {
        let process = std::process::id();
        let path = folder.as_ref().join(format!("jit-{process}.dump"));
        let mut output = Output::open("the jitdump", &path, Sharing::Refuse)?;
        let marker = output.file().and_then(Marker::map).map_err(|cause| {
            let what = format!("cannot map {} as executable, which perf needs", path.display());
            Error::io(what, cause)
        })?;
        let (clock, status, bytes) = (Clock::start(), output.status(), WantsBytes::new());
        let mut header = Records::new(process);
        header.header(clock.timestamp(clock.started));
        output.write(header.bytes());

        let mut writer = Writer { output, process, clock, latest: 0, written_before_loss: 0 };
        // perf has no record for a removal: the next code at an address takes its place.
        let topics = [Topic::CodeAdded, Topic::CodeMoved];
        let filter = Filter::all().topics(&topics).code_kinds(MACHINE_CODE).with_existing();
        let subscription =
            events::subscribe(filter, move |event| patiently(|| writer.handle(event)))?;
        let dump = JitDump { subscription, status, _bytes: bytes, _marker: marker };
        dump.flush().map(|()| dump)
    }

    /// The file that is being written.
    pub fn path(&self) -> &Path {
        self.status.path()
    }

    /// Returns once the file has all code so far.
    ///
    /// # Errors
    ///
    /// If a write has failed. Nothing more is written after that. Also while the system refuses the
    /// writer memory, in which case the records follow once there is some.
    pub fn flush(&self) -> Result<(), Error> {
        self.status.flush(&self.subscription)
    }
}

/// Turns instants into perf's time. They are on the same clock, but do not show its reading.
struct Clock {
    started: Instant,
    reading: Duration,
}

impl Clock {
    fn start() -> Clock {
        let started = Instant::now();
        // Each estimate is early by the time between its two calls, so the latest is the best.
        let estimates = (0..8).map(|_| system::monotonic_time().saturating_sub(started.elapsed()));
        Clock { started, reading: estimates.max().unwrap_or_default() }
    }

    /// Older code gets the time of the start. Until then perf follows the kernel's own mappings,
    /// which would hide it.
    fn timestamp(&self, time: Instant) -> Timestamp {
        Timestamp((self.reading + time.saturating_duration_since(self.started)).as_nanos() as u64)
    }
}

struct Writer {
    output: Output,
    process: u32,
    clock: Clock,
    /// The highest number of an arrival that was written.
    latest: u64,
    /// A replay repeats the arrivals up to this one.
    written_before_loss: u64,
}

impl Writer {
    fn handle(&mut self, event: &Event) {
        if let EventKind::Lost { .. } = event.kind {
            self.written_before_loss = self.latest;
        }
        let is_new = |it: &&Placement| it.arrival.number > self.written_before_loss;
        let Some(Placement { arrival, listing }) = event.placement.as_ref().filter(is_new) else {
            return;
        };
        self.latest = self.latest.max(arrival.number);
        let (time, mut records) = (self.clock.timestamp(arrival.time), Records::new(self.process));
        match event.kind {
            EventKind::CodeAdded { start, len, ref name, .. } => {
                let code = Extent::at(start, len.min(MOST_BYTES));
                records.lines(time, code, listing.as_ref().map_or(&[], |it| &it.lines));
                let bytes = match listing.as_ref().and_then(|it| it.bytes.as_ref()) {
                    Some(bytes) => bytes,
                    None => &copy_late(code, *arrival),
                };
                records.load(time, arrival.first, start, name, bytes);
            }
            EventKind::CodeMoved { from, to, len } => {
                records.relocation(time, arrival.first, Extent::at(from, len.min(MOST_BYTES)), to);
            }
            _ => {}
        }
        self.output.write(records.bytes());
    }
}

/// The bytes of code that is older than the dump. If it has gone, they are zeroes and not its successor's.
fn copy_late(code: Extent, arrival: Arrival) -> Box<[u8]> {
    let mut bytes = listing::copy(code);
    let stayed = SPACE.lock().has_stayed(code.start, arrival);
    if !stayed {
        bytes.fill(0);
    }
    bytes
}

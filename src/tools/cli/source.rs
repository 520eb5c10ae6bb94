//! Opens what the user named, reads it, and follows it as it grows.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::moment::{Moment, View};
use super::{Problem, note, process};
use crate::tools::recording::file::is_being_written;
use crate::tools::recording::frame::{SIGNATURE_LEN, VERSION};
use crate::tools::recording::model::Recording;
use crate::tools::recording::reader::{Reader, Unreadable, check_signature};

/// What has become of the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    Stopped,
    Aborted,
    /// It never said goodbye.
    CutOff,
}

impl State {
    pub fn of(recording: &Recording, is_being_written: bool) -> State {
        match recording {
            _ if recording.failures.iter().any(|failure| failure.fatal) => State::Aborted,
            Recording { end: Some(_), .. } => State::Stopped,
            _ if is_being_written => State::Running,
            _ => State::CutOff,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            State::Running => "running",
            State::Stopped => "stopped",
            State::Aborted => "aborted",
            State::CutOff => "cut off",
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            State::Running => "running",
            State::Stopped => "stopped in order",
            State::Aborted => "aborted by the allocator",
            State::CutOff => "cut off (killed, crashed, or copied while running)",
        }
    }
}

enum Target {
    Process(u32),
    File(PathBuf),
}

impl Target {
    fn parse(argument: &Path) -> Result<Target, Problem> {
        if let Some(pid) = argument.to_str().and_then(|text| text.trim().parse().ok()) {
            return Ok(Target::Process(pid));
        }
        if !argument.is_dir() {
            return Ok(Target::File(argument.into()));
        }
        let entries =
            fs::read_dir(argument).map_err(|error| cannot_read(argument.display(), &error))?;
        let recordings = entries.flatten().filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (metadata.is_file() && path.extension()? == "nmt")
                .then_some((metadata.modified().ok()?, path))
        });
        let mut recordings: Vec<_> = recordings.collect();
        recordings.sort();
        let (_, newest) = recordings.pop().ok_or_else(|| {
            let what = format!("there is no .nmt file in {}", argument.display());
            Problem::new(what, "Name the recording itself, or make one with NMT_RECORD=<folder>.")
        })?;
        if !recordings.is_empty() {
            note(&format!("reading {}, the newest of {}", newest.display(), recordings.len() + 1));
        }
        Ok(Target::File(newest))
    }

    fn open(&self) -> Result<File, Problem> {
        match self {
            Target::Process(pid) => process::open_recording(*pid),
            Target::File(path) => {
                File::open(path).map_err(|error| cannot_read(path.display(), &error))
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Target::Process(pid) => format!("the recording of process {pid}"),
            Target::File(path) => path.display().to_string(),
        }
    }
}

fn cannot_read(what: impl std::fmt::Display, error: &io::Error) -> Problem {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "Only its owner can read a recording: run nmt as that user, or as root."
        }
        _ => "Give the pid of a process that is recording, a recording, or a folder of them.",
    };
    Problem::new(format!("cannot read {what}: {error}"), advice)
}

pub(super) struct Source {
    target: Target,
    file: File,
    reader: Reader,
    is_being_written: bool,
}

impl Source {
    pub fn open(argument: &Path, salvage: bool) -> Result<Source, Problem> {
        let target = Target::parse(argument)?;
        let file = target.open()?;
        let is_being_written = is_being_written(&file) || matches!(target, Target::Process(_));
        let source = Source { reader: read(&file, &target)?, target, file, is_being_written };
        let name = source.target.describe();
        if let Some(damage) = source.reader.damage {
            let (bytes, offset) = (damage.bytes, damage.first_offset);
            let what = format!(
                "{name} is damaged: {bytes} bytes are unreadable, the first at offset {offset}"
            );
            if !salvage {
                return Err(Problem::new(
                    what,
                    "Copy it again, or add --salvage to read the records that are intact.",
                ));
            }
            note(&what);
        }
        if source.reader.torn && !is_being_written {
            note(&format!("the last record of {name} is incomplete, and is left out"));
        }
        // Every command needs a sample.
        source.view(Moment::End)?;
        Ok(source)
    }

    pub fn recording(&self) -> &Recording {
        &self.reader.recording
    }

    pub fn view(&self, moment: Moment) -> Result<View<'_>, Problem> {
        View::new(self.recording(), State::of(self.recording(), self.is_being_written), moment)
    }

    /// Reads what has been written since. What cannot be read leaves the recording as it was.
    pub fn refresh(&mut self) {
        let reopened = self.target.open().ok();
        let found_in_process = reopened.is_some() && matches!(self.target, Target::Process(_));
        // The recorder has thinned its file into a new one, or a new run has taken the name.
        if let Some(file) = reopened.filter(|file| file.metadata().is_ok_and(|new| !self.is(&new)))
            && let Ok(reader) = read(&file, &self.target)
            && !reader.recording.samples.is_empty()
        {
            (self.file, self.reader) = (file, reader);
        }
        self.is_being_written = found_in_process || is_being_written(&self.file);
        let mut rest = Vec::new();
        let read = self
            .file
            .seek(SeekFrom::Start(self.reader.offset()))
            .and_then(|_| self.file.read_to_end(&mut rest));
        if read.is_ok() {
            self.reader.feed(&rest);
        }
    }

    /// Whether `other` describes the file that is being read.
    pub fn is(&self, other: &Metadata) -> bool {
        #[cfg(unix)]
        let identity = |metadata: &Metadata| {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let identity = |metadata: &Metadata| (metadata.created().ok(), metadata.len());
        self.file.metadata().is_ok_and(|own| identity(&own) == identity(other))
    }
}

/// The signature is checked before the rest is read, since a foreign file can be of any size.
fn read(mut file: &File, target: &Target) -> Result<Reader, Problem> {
    let name = target.describe();
    let mut bytes = Vec::new();
    // A pipe cannot be rewound, and need not be.
    let _ = file.rewind();
    file.take(SIGNATURE_LEN as u64)
        .read_to_end(&mut bytes)
        .map_err(|error| cannot_read(&name, &error))?;
    check_signature(&bytes).map_err(|why| explain(why, &name, &bytes))?;
    bytes.clear();
    file.read_to_end(&mut bytes).map_err(|error| cannot_read(&name, &error))?;
    let mut reader = Reader::new();
    reader.feed(&bytes);
    Ok(reader)
}

fn explain(why: Unreadable, name: &str, first: &[u8]) -> Problem {
    match why {
        Unreadable::Empty => Problem::new(
            format!("{name} is empty or cut short"),
            "If it is a copy, copy it again. Otherwise look for a warning from nmt in the program's log.",
        ),
        Unreadable::Foreign => Problem::new(
            format!("{name} is not an nmt recording"),
            match first {
                [0x1f, 0x8b, ..] => {
                    "It is gzipped: unpack it first, or if it is a heap profile, give it to pprof."
                }
                _ if first.windows(4).any(|part| part == b"NMT\r" || part == b"NMT\n") => {
                    "It was one, and has been converted as text. Copy it again as binary (without `docker exec -t`)."
                }
                _ => "Give the file that NMT_RECORD made, or the pid of the process.",
            },
        ),
        Unreadable::Newer { version } => Problem::new(
            format!("{name} is in format version {version}, and this nmt reads version {VERSION}"),
            "Install a newer one: cargo install nmt --features cli",
        ),
    }
}

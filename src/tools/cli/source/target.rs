//! What the user named as a source.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process;
use crate::tools::cli::problem::Problem;
use crate::tools::recording::file::is_being_written;

/// How long a recorder that is starting may take to make its folder, its file and its first sample.
const PATH_PATIENCE: Duration = Duration::from_secs(1);

pub(super) enum Target {
    Process(u32),
    File(PathBuf),
}

impl Target {
    /// Also gives the number of recordings that a folder has besides the newest.
    pub fn parse(argument: &Path) -> Result<(Target, usize), Problem> {
        if let Some(pid) = pid_in(argument) {
            return Ok((Target::Process(pid), 0));
        }
        if !argument.is_dir() {
            return Ok((Target::File(argument.into()), 0));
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
        Ok((Target::File(newest), recordings.len()))
    }

    pub fn open(&self) -> Result<File, Problem> {
        match self {
            Target::Process(pid) => process::open_recording(*pid),
            Target::File(path) => {
                File::open(path).map_err(|error| cannot_read(path.display(), &error))
            }
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Target::Process(pid) => format!("the recording of process {pid}"),
            Target::File(path) => path.display().to_string(),
        }
    }
}

fn pid_in(argument: &Path) -> Option<u32> {
    argument.to_str()?.trim().parse().ok()
}

/// Whether a source that has been unreadable for `waited` is worth another try.
pub(super) fn may_be_starting(argument: &Path, waited: Duration) -> bool {
    if let Some(pid) = pid_in(argument) {
        return process::may_be_starting(pid, waited);
    }
    waited < PATH_PATIENCE
        && match fs::metadata(argument) {
            Err(error) => error.kind() == io::ErrorKind::NotFound,
            // A pipe cannot be read a second time.
            Ok(metadata) if !metadata.is_file() => metadata.is_dir(),
            Ok(_) => File::open(argument).is_ok_and(|file| is_being_written(&file)),
        }
}

pub(super) fn cannot_read(what: impl std::fmt::Display, error: &io::Error) -> Problem {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "Only its owner can read a recording: run nmt as that user, or as root."
        }
        _ => "Give the pid of a process that is recording, a recording, or a folder of them.",
    };
    Problem::new(format!("cannot read {what}: {error}"), advice)
}

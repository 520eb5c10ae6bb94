//! What the user named as a source.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::process;
use crate::tools::cli::problem::{Problem, note};

pub(super) enum Target {
    Process(u32),
    File(PathBuf),
}

impl Target {
    pub fn parse(argument: &Path) -> Result<Target, Problem> {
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

pub(super) fn cannot_read(what: impl std::fmt::Display, error: &io::Error) -> Problem {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "Only its owner can read a recording: run nmt as that user, or as root."
        }
        _ => "Give the pid of a process that is recording, a recording, or a folder of them.",
    };
    Problem::new(format!("cannot read {what}: {error}"), advice)
}

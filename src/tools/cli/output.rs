//! Where results go.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::args::Export;
use super::problem::{Problem, note};
use super::source::Source;
use crate::tools::recording::frame::MAGIC;

pub(super) fn print(text: &str) -> Result<(), Problem> {
    to_stdout(text.as_bytes())
}

fn to_stdout(bytes: &[u8]) -> Result<(), Problem> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Problem::new(
            format!("cannot write the output: {error}"),
            "Send it somewhere else.",
        )),
        _ => Ok(()),
    }
}

pub(super) fn save(
    export: &Export,
    source: &Source,
    extension: &str,
    bytes: &[u8],
) -> Result<(), Problem> {
    let path = match &export.output {
        Some(path) if path != Path::new("-") => path.clone(),
        None if io::stdout().is_terminal() => unused_name(source.recording().start.pid, extension),
        _ => return to_stdout(bytes),
    };
    let advice = "Name another file with --output.";
    if is_recording(&path) {
        return Err(Problem::new(
            format!("{} is a recording, and would be lost", path.display()),
            advice,
        ));
    }
    fs::write(&path, bytes).map_err(|error| {
        Problem::new(format!("cannot write {}: {error}", path.display()), advice)
    })?;
    note(&format!("wrote {}", path.display()));
    Ok(())
}

fn unused_name(pid: u32, extension: &str) -> PathBuf {
    let mut path = PathBuf::from(format!("nmt-{pid}.{extension}"));
    let mut count = 1u64;
    while path.symlink_metadata().is_ok() {
        count += 1;
        path = format!("nmt-{pid}-{count}.{extension}").into();
    }
    path
}

fn is_recording(path: &Path) -> bool {
    let mut first = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut first)).is_ok()
        && first == MAGIC
}

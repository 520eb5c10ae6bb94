//! Where the figures come from.
//!
//! Whatever it reads, a source gives a [`Recording`] and the state of its process. No output knows
//! more of it than that.

mod file;
mod process;
mod target;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::moment::Moment;
use super::problem::{Problem, note};
use super::view::View;
use crate::tools::recording::model::Recording;
use file::RecordingFile;
use target::Target;

const RETRY: Duration = Duration::from_millis(20);

pub(super) struct Source(RecordingFile);

impl Source {
    /// Waits briefly for a source that is only just starting, as in `./server & nmt top $!`.
    pub fn open(argument: &Path, salvage: bool) -> Result<Source, Problem> {
        let began = Instant::now();
        loop {
            match Source::open_now(argument, salvage) {
                Err(_) if target::may_be_starting(argument, began.elapsed()) => {
                    thread::sleep(RETRY)
                }
                result => return result,
            }
        }
    }

    fn open_now(argument: &Path, salvage: bool) -> Result<Source, Problem> {
        let (target, older) = Target::parse(argument)?;
        let name = target.describe();
        let source = Source(RecordingFile::open(target, salvage)?);
        // Every command needs a sample.
        source.view(Moment::End)?;
        if older > 0 {
            note(&format!("reading {name}, the newest of {}", older + 1));
        }
        Ok(source)
    }

    pub fn recording(&self) -> &Recording {
        self.0.recording()
    }

    pub fn view(&self, moment: Moment) -> Result<View<'_>, Problem> {
        View::new(self.recording(), self.0.state(), moment)
    }

    /// Takes in what has happened since. What cannot be read leaves the recording as it was.
    pub fn refresh(&mut self) {
        self.0.refresh();
    }
}

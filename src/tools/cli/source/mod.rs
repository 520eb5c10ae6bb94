//! Where the figures come from.
//!
//! Whatever it reads, a source gives a [`Recording`] and the state of its process. No output knows
//! more of it than that.

mod file;
mod process;
mod target;

use std::path::Path;

use super::moment::Moment;
use super::problem::Problem;
use super::view::View;
use crate::tools::recording::model::Recording;
use file::RecordingFile;
use target::Target;

pub(super) struct Source(RecordingFile);

impl Source {
    pub fn open(argument: &Path, salvage: bool) -> Result<Source, Problem> {
        let source = Source(RecordingFile::open(Target::parse(argument)?, salvage)?);
        // Every command needs a sample.
        source.view(Moment::End)?;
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

//! Where the figures come from.
//!
//! Whatever it reads, a source gives a [`Recording`] and the state of its process. No output that
//! has a time in it knows more than that.

mod file;
mod process;
mod specimen;
mod target;
mod watch;

use std::path::Path;
use std::time::Duration;

use super::args::Reading;
use super::moment::Moment;
use super::problem::{Problem, note};
use super::view::{State, View};
use crate::tools::outside::Subject;
use crate::tools::recording::model::Recording;
use file::RecordingFile;
pub(super) use specimen::{Copy, Specimen, TableSchedule};
use target::Target;
use watch::Watch;

#[allow(clippy::large_enum_variant, reason = "a command has one or two")]
pub(super) enum Source {
    File(RecordingFile),
    Outside(Watch),
}

impl Source {
    pub fn open(argument: &Path, reading: Reading) -> Result<Source, Problem> {
        target::patiently(argument, |will_retry| {
            let (target, older) = Target::parse(argument)?;
            let name = target.describe();
            let source = match target {
                Target::Process(pid) => Source::of_process(pid, reading, will_retry)?,
                _ if target.is_elf() => Source::outside(Specimen::open_now(&target, reading)?)?,
                _ => Source::File(RecordingFile::open(target, reading.salvage)?),
            };
            // Every command needs a sample.
            source.view(Moment::End)?;
            if older > 0 {
                note(&format!("reading {name}, the newest of {}", older + 1));
            }
            Ok(source)
        })
    }

    /// A process that is recording gives its history, and any other what it holds now.
    fn of_process(pid: u32, reading: Reading, will_retry: bool) -> Result<Source, Problem> {
        let target = Target::Process(pid);
        // A recording does not say which copy of nmt it is from.
        if reading.copy.is_none() && process::find_recording(pid).is_some() {
            let mut file = RecordingFile::open(target, reading.salvage)?;
            if file.state() == State::Running
                && !file.recording().samples.is_empty()
                && let Ok(subject) = Subject::process(pid)
                && let Ok([root]) = <[_; 1]>::try_from(subject.roots())
                && let Ok(present) = Specimen::quiet(subject, root).look()
            {
                file.add_present(present);
            }
            return Ok(Source::File(file));
        }
        if reading.copy.is_none() && process::is_told_to_record(pid) {
            let what = format!(
                "process {pid} has NMT_RECORD set and is not recording, so look for a warning from nmt \
                 on its stderr. If it only starts the program, as a script does, give the program's pid."
            );
            if will_retry {
                return Err(Problem::new(what, "Try again."));
            }
            note(&what);
        }
        Source::outside(Specimen::open_now(&target, reading)?)
    }

    fn outside(specimen: Specimen) -> Result<Source, Problem> {
        Ok(Source::Outside(Watch::begin(specimen)?))
    }

    /// Follows a running process for `span`. Also gives the moment at which that began.
    pub fn watch(
        argument: &Path,
        reading: Reading,
        span: Duration,
    ) -> Result<(Source, Moment), Problem> {
        let mut source = match Specimen::open(argument, reading) {
            Ok(specimen) => Source::outside(specimen)?,
            // It may be a recording, or a process that only its recording tells of.
            Err(problem) => Source::open_recording(argument, reading).map_err(|_| problem)?,
        };
        let first = source.view(Moment::End)?;
        if first.state != State::Running {
            return Err(Problem::new("--for needs a process that is running", "Leave it out."));
        }
        let from = Moment::AfterStart(first.sample.time);
        match &mut source {
            Source::Outside(watch) => watch.follow_for(span),
            Source::File(file) => {
                std::thread::sleep(span);
                file.refresh();
            }
        }
        if source.view(Moment::End)?.state != State::Running {
            note("the process has ended meanwhile, so this goes up to its last figures");
        }
        Ok((source, from))
    }

    fn open_recording(argument: &Path, reading: Reading) -> Result<Source, Problem> {
        Ok(Source::File(RecordingFile::open(Target::parse(argument)?.0, reading.salvage)?))
    }

    pub fn recording(&self) -> &Recording {
        match self {
            Source::File(file) => file.recording(),
            Source::Outside(watch) => &watch.recording,
        }
    }

    pub fn view(&self, moment: Moment) -> Result<View<'_>, Problem> {
        let state = match self {
            Source::File(file) => file.state(),
            Source::Outside(watch) => watch.state,
        };
        View::new(self.recording(), state, moment)
    }

    /// Takes in what has happened since. What cannot be read leaves the recording as it was.
    pub fn refresh(&mut self) {
        match self {
            Source::File(file) => file.refresh(),
            Source::Outside(watch) => watch.refresh(),
        }
    }
}

//! The figures of one copy of nmt at one time.

use super::failure::{Cause, Failure};
use super::heap;
use super::image::Image;
use super::map::{self, Line};
use super::ranges::{self, Piece};
use super::root::Root;
use super::samples::{self, Foreign};
use super::subject::Subject;
use super::tags::Tags;
use crate::readers::profile::gather::gather;
use crate::readers::profile::model::{Code, Samples};
use crate::readers::resident::other::{self, Holding, Known};
use crate::readers::resident::smaps::Mapping;
use crate::tracker::Key;
use crate::{Report, Resident};

pub(crate) struct Snapshot<'a> {
    pub report: Report,
    subject: &'a Subject,
    image: Image<'a>,
    tags: Tags,
}

impl<'a> Snapshot<'a> {
    pub fn take(subject: &'a Subject, root: &'a Root) -> Result<Snapshot<'a>, Failure> {
        let name = &subject.name;
        root.check(name)?;
        let image = Image::new(&*subject.memory, root);
        let read = Tags::read(&image).map(|tags| (tags.report(&image), tags));
        subject.require_root(root)?;
        let (report, tags) = read.ok_or_else(|| {
            let what = subject
                .notes
                .iter()
                .fold(format!("nmt's built-in tags are missing from {name}"), |what, note| {
                    format!("{what}; {note}")
                });
            Cause::Unreadable.failure(what, "If it is a copy of a core, copy it again.")
        })?;
        let word = |key| image.word(root[key]).unwrap_or(0);
        if word(Key::LedgerUsed) > 0 && report.total().reserved_bytes == 0 {
            image.note("nmt has not started yet, so the mappings that were recorded are left out");
        }
        Ok(Snapshot { report, subject, image, tags })
    }

    /// The breakdown of a running process's RSS. A core has none.
    pub fn resident(&self) -> Result<Option<Resident>, Failure> {
        let Some(process) = self.subject.running() else { return Ok(None) };
        if self.image.root.has_other_spans() {
            self.image.note("this command cannot split the heap's pages among tags for that release of nmt, so they count as resident under nmt/heap");
        }
        let pieces = ranges::read(&self.image);
        let holding = |(range, id)| Holding { range, tag: self.tags.heir(id) };
        let known = Known {
            in_arenas: heap::survey(&self.image, &pieces).into_iter().map(holding).collect(),
            ..self.known(&self.subject.mappings()?, &pieces)
        };
        Ok(Some(other::resident(process, &known, &self.report)?))
    }

    /// The whole address space. The heap's arenas are under `nmt/heap`, as in [`crate::vm::map`].
    pub fn map(&self) -> Result<Vec<Line>, Failure> {
        let (mappings, pieces) = (self.subject.mappings()?, ranges::read(&self.image));
        let known = self.known(&mappings, &pieces);
        let areas = match self.subject.running() {
            Some(process) => other::measured_areas(process, &known)?,
            None => other::areas(&mappings, &known)?,
        };
        Ok(map::lines(areas, &pieces, |id| &known.names[self.tags.heir(id)]))
    }

    /// The heap profile and the code that it lies in, once the profiler has started. With a `limit`,
    /// only that many sites keep their stacks.
    pub fn profile(&self, limit: Option<usize>) -> Option<(Samples, Code)> {
        if !self.image.root.describes_profile() || samples::log(&self.image).mean == 0 {
            return None;
        }
        let samples = gather(&Foreign::new(&self.image, &self.tags, self.subject.clock()), limit);
        let code = self.subject.code(&samples);
        Some((samples, code))
    }

    fn known(&self, mappings: &[Mapping], pieces: &[Piece]) -> Known {
        let holding =
            |piece: &Piece| Holding { range: piece.range.clone(), tag: self.tags.heir(piece.tag) };
        Known {
            names: self.tags.names(),
            in_arenas: Vec::new(),
            ranges: pieces.iter().map(holding).collect(),
            landmarks: self.subject.landmarks(mappings),
        }
    }

    /// What the figures that were taken from it lack.
    pub fn into_notes(self) -> Vec<String> {
        self.image.into_notes()
    }
}

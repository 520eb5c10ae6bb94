//! Asks a process to start or stop sampling. This is the one word that the command ever writes.

use nmt_model::layout::Key;
use nmt_model::profile::request::Request;
use nmt_model::profile::stored::Tick;

use super::image::Image;
use super::root::Root;
use super::subject::Subject;
use super::{process, samples};
use crate::terminal::Problem;

pub(crate) struct Switch<'a> {
    subject: &'a Subject,
    root: &'a Root,
}

/// A mean of zero is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub mean: u64,
    /// A request that the process has yet to take up.
    pub pending: Option<u64>,
}

impl<'a> Switch<'a> {
    pub fn of(subject: &'a Subject, root: &'a Root) -> Result<Switch<'a>, Problem> {
        root.check(&subject.name)?;
        if !root.describes_profile() {
            return Err(Problem::new(
                format!(
                    "{} was built without nmt's `sampling` feature, or with an nmt that had none",
                    subject.name
                ),
                "Rebuild it with this release of nmt and its default features.",
            ));
        }
        Ok(Switch { subject, root })
    }

    pub fn setting(&self) -> Result<Setting, Problem> {
        let image = Image::new(&*self.subject.memory, self.root);
        // The process clears the word after it has changed the log, so they are read in this order.
        let word = image.word(self.root[Key::ProfileRequest]).unwrap_or(0);
        let log = samples::log(&image);
        self.subject.require_root(self.root)?;
        let mean = if log.ended == Tick::NEVER { log.mean } else { 0 };
        Ok(Setting { mean, pending: Request(word).mean() })
    }

    pub fn request(&self, mean: u64) -> Result<(), Problem> {
        let word = Request::for_mean(mean).0.to_ne_bytes();
        let check = || self.subject.require_root(self.root);
        process::write(self.subject.pid, self.root[Key::ProfileRequest], &word, check)
    }
}

//! Stands in for the writer where there is none.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use super::Options;
use crate::tools::recording::frame::Record;
use crate::tools::recording::model::Start;

pub(crate) enum Writer {}

impl Writer {
    pub fn create(_: &Options, _: &Start, _: Instant) -> io::Result<Writer> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "the flight recorder needs Linux"))
    }

    pub fn path(&self) -> PathBuf {
        match *self {}
    }

    pub fn largest_record(&self) -> u64 {
        match *self {}
    }

    pub fn append(&mut self, _: &Record) -> io::Result<()> {
        match *self {}
    }
}

pub(crate) fn write_failure(_fatal: bool, _text: &str, _: super::Evidence) {}

pub(crate) fn write_last(_: Instant, _: impl IntoIterator<Item = Record>) {}

#[cfg(feature = "cli")]
pub(crate) fn is_being_written(_: &std::fs::File) -> bool {
    false
}

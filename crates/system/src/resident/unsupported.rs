//! Where the kernel cannot be asked about pages.

use std::io::Error;

use nmt_model::report::Report;
use nmt_model::resident::Resident;
use nmt_model::resident::areas::{Area, Known};

use crate::procfs::{Process, needs_linux};

pub enum Division {}

impl Division {
    pub fn new(_: Process, _: impl FnOnce() -> Known, _: fn() -> bool) -> Result<Division, Error> {
        Err(needs_linux("resident memory"))
    }

    pub fn into_areas(self) -> Vec<Area> {
        match self {}
    }

    pub fn into_table<'a>(self, _: impl FnOnce() -> &'a Report) -> Resident {
        match self {}
    }
}

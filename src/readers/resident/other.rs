//! The resident table and the address space of another process, from what its reader has found.

use std::ops::Range;

use super::Owner;

/// What nmt and the loader know of the other process's addresses.
pub(crate) struct Known {
    /// The names of the tags.
    pub names: Vec<String>,
    /// The spans and blocks in the heap's arenas.
    pub in_arenas: Vec<Holding>,
    /// The range model.
    pub ranges: Vec<Holding>,
    /// The segments of the executable and its libraries, and any stacks that are known already.
    pub landmarks: Vec<(Owner, Range<usize>)>,
}

pub(crate) struct Holding {
    pub range: Range<usize>,
    /// An index into [`Known::names`].
    pub tag: usize,
}

/// The part of one mapping that has one owner.
pub(crate) struct Area {
    pub range: Range<usize>,
    pub owner: Owner,
    /// That of its row in a resident table.
    pub name: String,
    /// What the kernel calls the mapping, escaped.
    pub file: String,
    pub accessible: bool,
    pub resident: Option<u64>,
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
pub(crate) use super::linux::other::{areas, measured_areas, resident};
#[cfg(not(all(target_os = "linux", not(nmt_portable))))]
pub(crate) use unsupported::*;

#[cfg(not(all(target_os = "linux", not(nmt_portable))))]
mod unsupported {
    use super::{Area, Known};
    use crate::readers::procfs::{Process, needs_linux};
    use crate::readers::resident::smaps::Mapping;
    use crate::{Error, Report, Resident};

    pub(crate) fn resident(_: Process, _: &Known, _: &Report) -> Result<Resident, Error> {
        Err(needs_linux("resident memory"))
    }

    pub(crate) fn measured_areas(_: Process, known: &Known) -> Result<Vec<Area>, Error> {
        areas(&[], known)
    }

    pub(crate) fn areas(_: &[Mapping], _: &Known) -> Result<Vec<Area>, Error> {
        Err(needs_linux("an address space"))
    }
}

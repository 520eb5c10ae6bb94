//! Cuts an address space along its owners.

use std::ops::Range;

use super::Owner;
use super::claims::{Claimant, Claims, Piece};
use super::rows::RowBuilder;
use super::smaps::Mapping;
use crate::text::printable;

/// What nmt and the loader know of a process's addresses.
pub struct Known {
    pub claims: Claims,
    pub rows: RowBuilder,
    /// The segments of the executable and its libraries, and any stacks that are known already.
    pub landmarks: Vec<(Owner, Range<usize>)>,
}

/// The part of one mapping that has one owner.
pub struct Area {
    pub range: Range<usize>,
    pub owner: Owner,
    /// That of its row in a resident table.
    pub name: String,
    /// What the kernel calls the mapping, escaped.
    pub file: String,
    /// All of it, if it can be accessed. For a tag, the command puts in what nmt counts.
    pub committed: u64,
    pub resident: Option<u64>,
}

impl Known {
    /// Claims whole pages of that size.
    pub fn claim_landmarks(&mut self, page: usize) {
        for (owner, Range { start, end }) in self.landmarks.drain(..) {
            let end = end.checked_next_multiple_of(page).unwrap_or(end);
            self.claims.claim(start - start % page..end, Claimant::Other(owner));
        }
    }

    pub fn pieces(&self, mapping: &Mapping) -> Vec<Piece> {
        self.claims.pieces(mapping.range.clone(), Claimant::Other(owner_by_name(mapping)))
    }

    pub fn area(&self, mapping: &Mapping, piece: Piece, resident: Option<u64>) -> Area {
        let (owner, name) = self.rows.describe(piece.claimant);
        let (name, file) = (name.into(), printable(&mapping.name));
        let committed = if mapping.accessible { piece.range.len() as u64 } else { 0 };
        Area { range: piece.range, owner, name, file, committed, resident }
    }

    /// The areas of a core, where there is no kernel to ask.
    pub fn into_areas(mut self, mappings: &[Mapping], page: usize) -> Vec<Area> {
        self.claim_landmarks(page);
        let mut areas = Vec::new();
        for mapping in mappings {
            areas.extend(self.pieces(mapping).into_iter().map(|it| self.area(mapping, it, None)));
        }
        areas
    }
}

/// The owner of whatever nobody has claimed in `mapping`.
fn owner_by_name(mapping: &Mapping) -> Owner {
    let is = |prefixes: &[&str]| {
        prefixes.iter().any(|prefix| mapping.name.starts_with(prefix.as_bytes()))
    };
    // The kernel backs shared anonymous memory with a deleted `/dev/zero`.
    if is(&["/dev/shm/", "/memfd:", "/SYSV", "[anon_shmem:"])
        || mapping.shared && is(&["/dev/zero"])
    {
        Owner::SharedMemory
    } else if is(&["[stack", "[anon: glibc: pthread"]) {
        Owner::ThreadStacks
    } else if is(&["[heap]", "[anon: glibc: malloc"]) {
        Owner::CHeap
    } else if is(&["[vdso]", "[vvar", "[anon: glibc: loader"]) {
        Owner::Libraries
    } else if mapping.name.is_empty() || is(&["[", "/dev/zero"]) {
        Owner::Unexplained
    } else {
        Owner::MappedFiles
    }
}

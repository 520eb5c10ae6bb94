//! Measures resident memory on Linux.
//!
//! smaps says how much of each mapping is resident, but the kernel merges neighbouring mappings,
//! so one of them can have many owners. Measuring therefore has two steps:
//!
//! 1. Every source that knows of addresses *claims* them, the best informed first: nmt's own
//!    records, then the threads, the dynamic loader and the C heap.
//! 2. Each mapping is cut into *pieces* along the claims. A mapping of one piece takes its figure
//!    from smaps; the pages of any other are counted. A piece that nobody claimed goes by the
//!    mapping's name.

mod c_heap;
mod libc_calls;
mod musl_heap;
mod page_reader;
mod split;
mod stacks;

use std::borrow::Borrow;
use std::io::{BufReader, Error};

use nmt_model::report::Report;
use nmt_model::resident::Resident;
use nmt_model::resident::areas::{Area, Known};
use nmt_model::resident::claims::Piece;
use nmt_model::resident::smaps::{self, Mapping};

use self::page_reader::PageReader;
use crate::cgroup;
use crate::held::Held;
use crate::procfs::{self, Process};

/// A process's mappings, with all claims to them.
pub struct Division {
    process: Process,
    mappings: Vec<Mapping>,
    known: Known,
    pages: PageReader,
    threads: usize,
    notes: Vec<String>,
}

impl Division {
    /// Adds the other claims to those that are `known`. `is_filtered` says whether the calling thread
    /// may have a seccomp filter.
    pub fn new(
        process: Process,
        known: impl FnOnce() -> Known,
        is_filtered: fn() -> bool,
    ) -> Result<Division, Error> {
        // The mappings are read before the claims are made, because reading them allocates, and the
        // claims must cover any memory that the heap commits for that.
        let path = process.entry("smaps");
        let mappings = Held::open(&path).and_then(|file| smaps::parse(BufReader::new(file)));
        let mappings = mappings.map_err(|cause| procfs::unreadable(&path, cause))?;
        let (mut known, mut notes) = (known(), Vec::new());
        let mut pages = PageReader::open(process, is_filtered, &mut notes);
        let threads = stacks::claim(process, &mut known.claims, &mappings, &mut pages)?;
        known.claim_landmarks(pages.size());
        musl_heap::claim(&mut known.claims, &mappings, &mut pages);
        c_heap::claim(process, &mut known.claims, &mappings, &mut pages);
        Ok(Division { process, mappings, known, pages, threads, notes })
    }

    /// Every mapping, cut along its owners.
    pub fn into_areas(mut self) -> Vec<Area> {
        let mut areas = Vec::new();
        for mapping in &self.mappings {
            let shares = shares(&self.known, mapping, &mut self.pages);
            areas.extend(shares.map(|(piece, bytes)| self.known.area(mapping, piece, Some(bytes))));
        }
        areas
    }

    /// `report` is asked for last, so that it is newer than the claims.
    pub fn into_table<R: Borrow<Report>>(mut self, report: impl FnOnce() -> R) -> Resident {
        for mapping in self.mappings.iter().filter(|mapping| mapping.resident > 0) {
            for (piece, bytes) in shares(&self.known, mapping, &mut self.pages) {
                self.known.rows.credit(&piece, bytes, &mapping.name);
            }
        }
        let cgroup = cgroup::of(self.process).unwrap_or_else(|error| {
            self.notes.push(error.to_string());
            None
        });
        let sum = |figure: fn(&Mapping) -> u64| self.mappings.iter().map(figure).sum();
        let rows = self.known.rows.into_rows(report().borrow());
        Resident {
            rss: rows.iter().map(|row| row.resident_bytes).sum(),
            rows,
            threads: self.threads,
            swap_bytes: sum(|mapping| mapping.swapped),
            transparent_huge_bytes: sum(|mapping| mapping.transparent_huge),
            hugetlb_bytes: sum(|mapping| mapping.hugetlb),
            cgroup,
            notes: self.notes,
            ..Resident::default()
        }
    }
}

/// The pieces of `mapping`, each with its resident bytes.
fn shares(
    known: &Known,
    mapping: &Mapping,
    pages: &mut PageReader,
) -> impl Iterator<Item = (Piece, u64)> + use<> {
    let pieces = known.pieces(mapping);
    let shares = match mapping.resident {
        0 => vec![0; pieces.len()],
        rss => split::resident_bytes(rss, &pieces, pages),
    };
    pieces.into_iter().zip(shares)
}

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
mod claims;
mod libc_calls;
pub(super) mod loader;
mod musl_heap;
#[cfg(feature = "cli")]
pub(super) mod other;
mod page_reader;
mod rows;
mod split;
mod stacks;
mod tags;

use std::borrow::Borrow;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use self::claims::{Claimant, Claims, Piece};
use self::page_reader::PageReader;
use self::rows::RowBuilder;
use super::parse::smaps::{self, Mapping};
use super::{Cgroup, Owner, Resident};
use crate::readers::held::Held;
use crate::readers::procfs::{self, Process};
use crate::{Error, Report};

pub(super) fn measure() -> Result<Resident, Error> {
    // The mappings are read before the claims are made, because reading them allocates, and the
    // claims must cover any memory that the heap commits for that.
    let mappings = read_mappings(&procfs::own("smaps"))?;
    let mut rows = RowBuilder::new();
    let mut claims = Claims::default();
    tags::claim(&mut claims, &mut rows);
    let segments = libc_calls::loaded_segments();
    Ok(Division::new(Process::Own, mappings, claims, rows, segments)?.into_table(crate::report))
}

/// A process's mappings, with all claims to them.
struct Division {
    process: Process,
    mappings: Vec<Mapping>,
    claims: Claims,
    rows: RowBuilder,
    pages: PageReader,
    threads: usize,
    notes: Vec<String>,
}

impl Division {
    /// Adds the other claims to those of the tags.
    fn new(
        process: Process,
        mappings: Vec<Mapping>,
        mut claims: Claims,
        rows: RowBuilder,
        landmarks: Vec<(Owner, Range<usize>)>,
    ) -> Result<Division, Error> {
        let mut notes = Vec::new();
        let mut pages = PageReader::open(process, &mut notes);
        let threads = stacks::claim(process, &mut claims, &mappings, &mut pages)?;
        claim_landmarks(&mut claims, landmarks);
        musl_heap::claim(&mut claims, &mappings, &mut pages);
        c_heap::claim(process, &mut claims, &mappings, &mut pages);
        Ok(Division { process, mappings, claims, rows, pages, threads, notes })
    }

    /// `report` is asked for last, so that it is newer than the claims.
    fn into_table<R: Borrow<Report>>(mut self, report: impl FnOnce() -> R) -> Resident {
        for mapping in self.mappings.iter().filter(|mapping| mapping.resident > 0) {
            for (piece, bytes) in shares(&self.claims, mapping, &mut self.pages) {
                self.rows.credit(&piece, bytes, &mapping.name);
            }
        }
        let cgroup = Cgroup::of(self.process).unwrap_or_else(|error| {
            self.notes.push(error.to_string());
            None
        });
        let sum = |figure: fn(&Mapping) -> u64| self.mappings.iter().map(figure).sum();
        Resident {
            rows: self.rows.into_rows(report().borrow()),
            threads: self.threads,
            swap_bytes: sum(|mapping| mapping.swapped),
            transparent_huge_bytes: sum(|mapping| mapping.transparent_huge),
            hugetlb_bytes: sum(|mapping| mapping.hugetlb),
            cgroup,
            notes: self.notes,
        }
    }
}

/// Claims whole pages.
fn claim_landmarks(claims: &mut Claims, landmarks: Vec<(Owner, Range<usize>)>) {
    let page = crate::vm::page_size();
    for (owner, Range { start, end }) in landmarks {
        let end = end.checked_next_multiple_of(page).unwrap_or(end);
        claims.claim(start - start % page..end, Claimant::Other(owner));
    }
}

/// The pieces of `mapping`, each with its resident bytes.
fn shares(
    claims: &Claims,
    mapping: &Mapping,
    pages: &mut PageReader,
) -> impl Iterator<Item = (Piece, u64)> + use<> {
    let pieces = claims.pieces(mapping.range.clone(), Claimant::Other(owner_by_name(mapping)));
    let shares = match mapping.resident {
        0 => vec![0; pieces.len()],
        rss => split::resident_bytes(rss, &pieces, pages),
    };
    pieces.into_iter().zip(shares)
}

fn read_mappings(path: &Path) -> Result<Vec<Mapping>, Error> {
    Held::open(path)
        .and_then(|file| smaps::parse(BufReader::new(file)))
        .map_err(|cause| procfs::unreadable(path, cause))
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

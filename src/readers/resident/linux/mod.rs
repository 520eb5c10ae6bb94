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
mod page_reader;
mod rows;
mod split;
mod stacks;
mod tags;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use self::claims::{Claimant, Claims};
use self::page_reader::PageReader;
use self::rows::RowBuilder;
use super::parse::smaps::{self, Mapping};
use super::{Cgroup, Owner, Resident};
use crate::Error;
use crate::readers::procfs;

pub(super) fn measure() -> Result<Resident, Error> {
    // The mappings are read before the claims are made, because reading them allocates, and the
    // claims must cover any memory that the heap commits for that.
    let mappings = read_mappings(&procfs::own("smaps"))?;
    let mut rows = RowBuilder::new();
    let mut claims = Claims::default();
    tags::claim(&mut claims, &mut rows);

    let mut notes = Vec::new();
    let mut pages = PageReader::open(&mut notes);
    let threads = stacks::claim(&mut claims, &mappings, &mut pages)?;
    for (owner, segment) in libc_calls::loaded_segments() {
        claims.claim(pages.round_out(segment), Claimant::Other(owner));
    }
    c_heap::claim(&mut claims, &mappings, &mut pages);

    for mapping in mappings.iter().filter(|mapping| mapping.resident > 0) {
        let unclaimed = Claimant::Other(owner_by_name(mapping));
        let pieces = claims.pieces(mapping.range.clone(), unclaimed);
        let shares = split::resident_bytes(mapping.resident, &pieces, &mut pages);
        for (piece, bytes) in pieces.iter().zip(shares) {
            rows.credit(piece, bytes, &mapping.name);
        }
    }

    let cgroup = Cgroup::read().unwrap_or_else(|error| {
        notes.push(error.to_string());
        None
    });
    let sum = |figure: fn(&Mapping) -> u64| mappings.iter().map(figure).sum();
    Ok(Resident {
        rows: rows.into_rows(&crate::report()),
        threads,
        swap_bytes: sum(|mapping| mapping.swapped),
        transparent_huge_bytes: sum(|mapping| mapping.transparent_huge),
        hugetlb_bytes: sum(|mapping| mapping.hugetlb),
        cgroup,
        notes,
    })
}

fn read_mappings(path: &Path) -> Result<Vec<Mapping>, Error> {
    File::open(path)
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

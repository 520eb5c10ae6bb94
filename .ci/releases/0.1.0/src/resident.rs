use std::path::{Path, PathBuf};

use nmt::resident::{Cgroup, CgroupVersion, Mapping, Owner, Resident, Row, resident, rss_bytes};
use nmt::{Error, Usage};

use crate::{Debug, Display, Hash, Plain};

fields! { Cgroup {
    version: CgroupVersion, path: PathBuf, usage_bytes: u64, limit_bytes: Option<u64>,
    limited_usage_bytes: u64, high_bytes: Option<u64>, anonymous_bytes: Option<u64>,
    file_bytes: Option<u64>, inactive_file_bytes: Option<u64>, kernel_bytes: Option<u64>,
} }
const _: fn() -> Result<Option<Cgroup>, Error> = Cgroup::read;
implements!(Cgroup: Plain + Clone + Debug + Eq + PartialEq + Display);

variants! { CgroupVersion { V1, V2 } }
implements!(CgroupVersion: Plain + Clone + Copy + Debug + Eq + Hash + PartialEq);
const _: fn() -> Result<u64, Error> = rss_bytes;

fields! { Mapping { start: usize, len: usize, resident_bytes: u64, name: String } }
implements!(Mapping: Plain + Clone + Debug + Eq + PartialEq);

variants! { Owner {
    Tag, ThreadStacks, Executable, Libraries, CHeap, SharedMemory, MappedFiles, Unexplained,
} }
implements!(Owner: Plain + Clone + Copy + Debug + Eq + Hash + Ord + PartialEq + PartialOrd);

const _: fn(&Resident) -> u64 = Resident::rss_bytes;
const _: fn(&Resident, &str) -> Option<u64> = Resident::tag;
const _: fn(&Resident, Owner) -> u64 = Resident::bytes;
const _: fn(&Resident) -> u64 = Resident::unexplained_bytes;
const _: fn(&Resident) -> &[Row] = Resident::rows;
const _: fn(&Resident) -> usize = Resident::threads;
const _: fn(&Resident) -> u64 = Resident::swap_bytes;
const _: fn(&Resident) -> u64 = Resident::transparent_huge_page_bytes;
const _: fn(&Resident) -> u64 = Resident::hugetlb_bytes;
const _: fn(&Resident) -> Option<&Cgroup> = Resident::cgroup;
const _: fn(&Resident) -> &[String] = Resident::notes;
implements!(Resident: Plain + Display + Clone + Debug);

fields! { Row {
    owner: Owner, name: String, resident_bytes: u64, usage: Option<Usage>, largest: Vec<Mapping>,
} }
implements!(Row: Plain + Clone + Debug);
const _: fn() -> Result<Resident, Error> = resident;

const _: fn() -> Result<nmt::Resident, Error> = nmt::resident;
const _: fn(Resident) -> nmt::Resident = |same| same;

fn generic(path: impl AsRef<Path>) -> Result<Option<Cgroup>, Error> {
    Cgroup::read_under(path)
}

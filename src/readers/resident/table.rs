//! The result of a measurement, as programs see it.

use super::Cgroup;
use crate::Usage;

/// One table whose rows add up to the process's resident set size. Print it with `{}`.
#[derive(Clone, Debug)]
pub struct Resident {
    pub(super) rows: Vec<Row>,
    pub(super) threads: usize,
    pub(super) swap_bytes: u64,
    pub(super) transparent_huge_bytes: u64,
    pub(super) hugetlb_bytes: u64,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) notes: Vec<String>,
}

/// The resident memory of one owner. No byte is in two rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// What kind of row this is.
    pub owner: Owner,
    /// The tag's name, or a description of any other owner.
    pub name: String,
    /// For a tag, without its descendants.
    pub resident_bytes: u64,
    /// A tag's own figures, from a report that was taken in the same call.
    pub usage: Option<Usage>,
    /// For mapped files, shared memory and the unexplained: the five largest mappings, by
    /// resident bytes, largest first.
    pub largest: Vec<Mapping>,
}

/// Whose memory a [`Row`] counts. A page that fits several descriptions goes to the first.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Owner {
    /// A tag's heap pages, regions and recorded mappings. The allocator's own free pages and
    /// metadata are tags under `nmt`.
    Tag,
    /// The stacks of all threads, with the thread-local storage that the C library keeps there.
    ThreadStacks,
    /// The program's code, constants and statics.
    Executable,
    /// The same, of shared libraries.
    Libraries,
    /// What the C library's `malloc` holds, in use or not.
    CHeap,
    /// Shared anonymous mappings, `memfd`, `/dev/shm` and System V segments.
    SharedMemory,
    /// Other files that are mapped and not recorded.
    MappedFiles,
    /// Anonymous memory that nobody recorded.
    Unexplained,
}

/// A mapping, or the part of one that belongs to a [`Row`].
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Mapping {
    /// Its first address.
    pub start: usize,
    /// Its length in bytes.
    pub len: usize,
    /// How much of it is in memory.
    pub resident_bytes: u64,
    /// The path or name that the kernel shows, if any. Control characters and bytes that are not
    /// UTF-8 are escaped.
    pub name: String,
}

impl Resident {
    /// The resident set size, which is the sum of all rows.
    pub fn rss_bytes(&self) -> u64 {
        self.rows.iter().map(|row| row.resident_bytes).sum()
    }

    /// The resident bytes of a tag and its descendants, or `None` if there is no such tag.
    ///
    /// In a page that several tags share, each has the bytes of its own blocks.
    pub fn tag(&self, name: &str) -> Option<u64> {
        let is_within = |row: &&Row| {
            let rest = row.name.strip_prefix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let rows = self.rows_of(Owner::Tag).filter(is_within);
        rows.map(|row| row.resident_bytes).reduce(|sum, bytes| sum + bytes)
    }

    /// The resident bytes of one kind of owner.
    pub fn bytes(&self, owner: Owner) -> u64 {
        self.rows_of(owner).map(|row| row.resident_bytes).sum()
    }

    /// The resident bytes that no owner was found for.
    pub fn unexplained_bytes(&self) -> u64 {
        self.bytes(Owner::Unexplained)
    }

    /// A row for each tag, by name, and then one for each other [`Owner`].
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The number of running threads, each of which has a stack.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Memory that is swapped out. It is no part of the resident set.
    pub fn swap_bytes(&self) -> u64 {
        self.swap_bytes
    }

    /// The part of the resident set that is in transparent huge pages.
    pub fn transparent_huge_page_bytes(&self) -> u64 {
        self.transparent_huge_bytes
    }

    /// Memory in hugetlbfs pages, which the kernel leaves out of the resident set.
    pub fn hugetlb_bytes(&self) -> u64 {
        self.hugetlb_bytes
    }

    /// The process's memory cgroup, if it has one that could be read.
    pub fn cgroup(&self) -> Option<&Cgroup> {
        self.cgroup.as_ref()
    }

    /// What the kernel would not tell, and what that means for the figures. Usually empty.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(super) fn rows_of(&self, owner: Owner) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.owner == owner)
    }
}

//! Parsers for the text files of the kernel.
//!
//! Each file here uses nothing but `std`, so that a fuzz target can include it by path.

pub(super) mod cgroup;
#[cfg(all(target_os = "linux", not(nmt_portable)))]
pub(crate) mod smaps;

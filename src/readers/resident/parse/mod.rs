//! Parsers for the text files of the kernel.
//!
//! Each file here uses nothing but `std`, so that a fuzz target can include it by path.

pub(super) mod cgroup;
// The command names the type of a mapping on every system, also where it parses none.
#[cfg_attr(any(not(target_os = "linux"), nmt_portable), allow(dead_code))]
pub(crate) mod smaps;

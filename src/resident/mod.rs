//! Resident memory: what the kernel holds in RAM for this process, and whose it is.

mod cgroup;
mod files;
mod parse;
mod rss;

pub use cgroup::Cgroup;
pub use parse::cgroup::CgroupVersion;
pub use rss::rss_bytes;

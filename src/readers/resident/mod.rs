//! Resident memory: what the kernel holds in RAM for this process, and whose it is.
//!
//! [`resident`] explains all of it, at a cost in proportion to memory. [`rss_bytes`] and
//! [`Cgroup::read`] give the totals alone, cheaply. All three need Linux.

mod cgroup;
mod display;
#[cfg(all(target_os = "linux", not(nmt_portable)))]
mod linux;
#[cfg(feature = "cli")]
pub(crate) mod other;
mod parse;
mod rss;
mod table;

pub use cgroup::Cgroup;
#[cfg(all(target_os = "linux", not(nmt_portable)))]
pub(crate) use linux::loader::AT_FORK;
#[cfg(all(target_os = "linux", not(nmt_portable), feature = "sampling"))]
#[allow(unused_imports, reason = "the profiler does not run on every architecture")]
pub(crate) use linux::loader::for_each_loaded;
pub use parse::cgroup::CgroupVersion;
#[cfg(feature = "sampling")]
#[allow(unused_imports, reason = "the profiler does not run on every architecture")]
pub(crate) use parse::smaps;
pub use rss::rss_bytes;
pub(crate) use rss::{peak_rss_of, rss_of};
pub use table::{Mapping, Owner, Resident, Row};

use crate::Error;

/// Asks the kernel which pages are resident, and gives each to one row of a table.
///
/// The cost is in proportion to the process's memory. Other threads keep running, so memory that
/// changes hands during the call may be counted under either owner.
///
/// ```
/// # #[cfg(all(target_os = "linux", not(nmt_portable)))] {
/// let resident = nmt::resident()?;
/// let sum: u64 = resident.rows().iter().map(|row| row.resident_bytes).sum();
/// assert_eq!(sum, resident.rss_bytes());
/// println!("{resident}");
/// # }
/// # Ok::<(), nmt::Error>(())
/// ```
///
/// # Errors
///
/// If the system is not Linux, or `/proc/self/smaps` cannot be read.
pub fn resident() -> Result<Resident, Error> {
    #[cfg(all(target_os = "linux", not(nmt_portable)))]
    return crate::front::scope::as_reader(linux::measure);
    #[cfg(not(all(target_os = "linux", not(nmt_portable))))]
    Err(crate::readers::procfs::needs_linux("resident memory"))
}

//! Virtual memory: regions that nmt maps for you, and records of mappings made elsewhere.
//!
//! ```
//! use nmt::vm::{Region, page_size};
//!
//! let pool = nmt::Tag::named("db/pool")?;
//! # if cfg!(all(target_os = "linux", not(nmt_portable))) {
//! let frames = Region::reserve(1 << 30, &pool)?;
//! frames.commit(0..4 * page_size())?;
//! assert_eq!(pool.usage().committed_bytes, 4 * page_size() as u64);
//! # }
//! # Ok::<(), nmt::Error>(())
//! ```

pub(crate) mod mapping;
mod record;
mod region;

pub use crate::inspect::{RangeInfo, lookup, ranges};
pub use crate::os::Protection;
pub use crate::report::map::{Map, map};
pub use record::{record_commit, record_release, record_reserve, record_retag, record_uncommit};
pub use region::Region;

/// The size of the system's pages.
pub fn page_size() -> usize {
    crate::os::page_size()
}

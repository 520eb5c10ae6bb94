//! A global allocator that knows where the memory went.
//!
//! It runs on its own mmap arenas, and counts every allocation, reserve, commit and uncommit under a
//! [`Tag`], exactly and all the time. [`report()`] gives the summary.
//!
//! ```
//! use nmt::Tag;
//!
//! #[global_allocator]
//! static ALLOC: nmt::Nmt = nmt::Nmt::new();
//!
//! static CACHE: Tag = Tag::new("db/cache");
//!
//! fn main() {
//!     let pages = CACHE.scope(|| vec![0u8; 64 << 20]);
//!     let report = nmt::report();
//!     assert_eq!(report.tag("db").unwrap().live_bytes, 64 << 20);
//!     println!("{report}");
//!     drop(pages);
//! }
//! ```

#![deny(unsafe_code)]
#![cfg_attr(
    any(not(target_os = "linux"), nmt_portable),
    allow(dead_code, unused_imports, reason = "the readers that use these hooks need Linux")
)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("nmt needs a 64-bit target");

// The layers, from the bottom up. ARCHITECTURE.md describes them.
mod os;
mod units;

mod tracker;

pub mod vm;

mod heap;

mod scope;

pub mod code;
pub mod events;
mod inspect;
#[cfg(feature = "profile")]
pub mod profile;
mod report;
pub mod resident;

mod recording;
pub mod sampler;

mod env;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use heap::{Nmt, trim};
pub use report::{Diff, DiffRow, Report, Row, report};
pub use resident::{Resident, resident};
pub use scope::*;
pub use tracker::alarm::set_oom_summary;
pub use tracker::budget::set_budget;
pub use tracker::{Budget, Charge, Error, ErrorKind, Limit, Overrun, Tag, Usage};

#[cfg(loom)]
pub use os::model;

/// Compiles and runs the examples in the manual. They need all features, and Linux.
#[cfg(all(doctest, feature = "cli", feature = "profile", target_os = "linux"))]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/budgets.md")]
    mod budgets {}
    #[doc = include_str!("../docs/events.md")]
    mod events {}
    #[doc = include_str!("../docs/generated-code.md")]
    mod generated_code {}
    #[doc = include_str!("../docs/metrics.md")]
    mod metrics {}
    #[doc = include_str!("../docs/profile.md")]
    mod profile {}
    #[doc = include_str!("../docs/recorder.md")]
    mod recorder {}
    #[doc = include_str!("../docs/reports.md")]
    mod reports {}
    #[doc = include_str!("../docs/resident.md")]
    mod resident {}
    #[doc = include_str!("../docs/sampler.md")]
    mod sampler {}
    #[doc = include_str!("../docs/tags.md")]
    mod tags {}
    #[doc = include_str!("../docs/virtual-memory.md")]
    mod virtual_memory {}
}

//! What tells a program about its memory. Readers allocate under `nmt/readers`, and never while they
//! hold one of the allocator's locks.

pub mod code;
pub mod events;
pub(crate) mod inspect;
#[cfg(feature = "profile")]
pub mod profile;
pub(crate) mod report;
pub mod resident;

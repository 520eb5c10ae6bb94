//! What tells a program about its memory. Readers allocate under `nmt/readers`, and never while they
//! hold one of the allocator's locks.

pub(crate) mod background;
pub mod code;
pub mod events;
pub(crate) mod inspect;
pub(crate) mod procfs;
#[cfg(feature = "profile")]
pub mod profile;
pub(crate) mod report;
pub mod resident;
pub(crate) mod text;

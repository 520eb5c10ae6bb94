//! What tells a program about its memory. Readers allocate under `nmt/readers`, and never while they
//! hold one of the allocator's locks.

pub(crate) mod background;
pub mod code;
pub mod events;
pub(crate) mod govern;
pub(crate) mod inspect;
pub(crate) mod map;
#[cfg(feature = "sampling")]
pub mod profile;
pub(crate) mod report;
pub mod resident;

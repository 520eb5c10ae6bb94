//! What tells a program about its memory. Readers allocate under `nmt/readers`, and never while they
//! hold one of the allocator's locks.

pub(crate) mod background;
pub mod code;
pub mod events;
pub(crate) mod govern;
pub(crate) mod held;
pub(crate) mod inspect;
pub(crate) mod map;
#[cfg(all(target_os = "linux", not(nmt_portable)))]
mod own_memory;
#[cfg(feature = "profile")]
pub(crate) mod pprof;
pub(crate) mod procfs;
#[cfg(feature = "sampling")]
pub mod profile;
mod prometheus;
pub(crate) mod report;
pub mod resident;
pub(crate) mod table;
pub(crate) mod text;

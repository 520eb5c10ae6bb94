//! The front doors, through which a program allocates and says which tag is current.

mod global;
#[cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]
pub(crate) mod malloc;
mod overruns;
pub(crate) mod scope;

pub use global::Nmt;

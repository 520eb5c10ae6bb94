//! The front doors, through which a program allocates and says which tag is current.

mod global;
pub(crate) mod scope;

pub use global::Nmt;

//! The formats in which a profile leaves the process.

pub(super) mod folded;
pub(super) mod pprof;

//! What the user reads: names, sizes and times, and what went wrong.

pub(crate) mod problem;
pub(crate) mod text;

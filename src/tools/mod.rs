//! What watches a program over time or from outside.

#[cfg(feature = "cli")]
pub mod cli;
mod env;
mod recording;
#[cfg(not(loom))]
mod root;
pub mod sampler;

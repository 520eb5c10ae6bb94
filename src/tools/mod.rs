//! What watches a program over time or from outside.

#[cfg(feature = "cli")]
pub mod cli;
mod env;
mod recording;
pub mod sampler;

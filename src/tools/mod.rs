//! What watches a program over time or from outside.

#[cfg(feature = "cli")]
pub mod cli;
mod env;
#[cfg(feature = "cli")]
mod outside;
mod recording;
#[cfg(not(loom))]
mod root;
pub mod sampler;

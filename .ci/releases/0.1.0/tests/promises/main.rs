//! What the release's manual promised that a compiler cannot check.

mod command;
#[path = "../../../common.rs"]
mod common;
mod environment;
mod names;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

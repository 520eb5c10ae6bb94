//! Loom models of nmt's shipped source. loom-tests/README.md says how they run.
//!
//! Each model's comment names a weakening of the source that makes it fail.

#![cfg(loom)]

mod addresses;
mod bootstrap;
mod budgets;
mod events;
mod lock;
mod purging;
mod remote_free;
mod scene;
mod shards;
mod tags;
mod thread_exit;
mod transient;

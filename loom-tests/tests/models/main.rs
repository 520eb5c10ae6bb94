//! Loom models of nmt's shipped source. loom-tests/README.md says how they run.
//!
//! Each model's comment names a weakening of the source that makes it fail, and
//! loom-tests/weakenings.toml spells it out.

#![cfg(loom)]

mod addresses;
mod bootstrap;
mod budgets;
mod depots;
mod events;
mod handover;
mod holes;
mod lock;
mod purging;
mod scene;
mod seizing;
mod shards;
mod sharing;
mod tags;
mod thread_exit;
mod transient;

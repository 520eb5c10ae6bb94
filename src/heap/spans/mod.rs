//! Spans, and the heaps that own them.

mod account;
mod block;
mod class;
mod directory;
mod heap;
mod label;
mod list;
mod lists;
mod promotion;
pub(super) mod roster;
mod span;
mod spares;

pub(super) use account::{Account, NO_ACCOUNT, STARVED};
pub(super) use block::Block;
pub(super) use class::Class;
pub(super) use heap::{Heap, NO_HEAP};
pub(super) use label::{Label, Owner};
pub(super) use span::{Role, Span};

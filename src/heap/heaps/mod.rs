//! Heaps: whose each span is, who may touch it, and how it goes back.

mod account;
mod commons;
mod directory;
mod heap;
mod lists;
mod offers;
mod promotion;
mod proof;
pub(super) mod refill;
pub(super) mod roster;
pub(super) mod sweep;

pub(super) use account::shrink_metadata;
pub(super) use heap::Heap;
pub(super) use proof::{Due, Locked, MyAccount, MyHeap};

use crate::os::ForkLock;

/// Lists the heaps' locks in their order.
pub(super) fn locks(visit: &mut dyn FnMut(&dyn ForkLock)) {
    roster::all().chain([&commons::COMMONS]).for_each(|heap| visit(&heap.lists));
    visit(offers::lock());
}

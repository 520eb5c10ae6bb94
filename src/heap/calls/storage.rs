//! Finding, resizing and giving back a block's memory. Counting it is the caller's job.

use super::placement::{self, Placement};
use super::portable;
use crate::heap::heaps::{MyAccount, MyHeap};
use crate::heap::pages::{self, Cohort, Forecast, Need, Taken, huge, purge};
use crate::heap::spans::{AnyClass, Content, Label, Live, Released};
use crate::os::{self, Errno, Extent, NATIVE};
use crate::vm::run::Run;
use std::alloc::Layout;

/// What a block is to be.
pub(super) struct Order {
    pub layout: Layout,
    pub label: Label,
    pub zeroed: bool,
    /// The block that it takes over from, if that has become too small.
    pub outgrown: Option<Extent>,
}

impl Order {
    fn cohort(&self) -> Cohort {
        Cohort::of(self.layout.size(), self.zeroed)
    }

    fn forecast(&self) -> Forecast {
        self.outgrown
            .map_or(Forecast::Like(self.cohort()), |old| Forecast::Grown(self.cohort(), old))
    }

    fn run(&self, len: usize) -> Need {
        Need { len, align: self.layout.align(), forecast: self.forecast() }
    }

    fn mapping(&self) -> huge::Need {
        let (size, align) = (self.layout.size(), self.layout.align());
        huge::Need { size, align, tag: self.label.tag(), forecast: self.forecast() }
    }
}

#[inline(never)]
pub(super) fn label(block: &Live) -> Label {
    if NATIVE { block.label() } else { portable::label(block) }
}

/// Only a block with a label of its own can be given one that says "sampled".
#[inline(never)]
pub(super) fn relabel(block: &mut Live, label: Label) {
    if !NATIVE {
        portable::relabel(block, label);
    } else {
        block.set_label(label);
    }
}

/// The bytes of `nmt/heap` that count for the block's tag on account of this block.
#[inline(never)]
pub(super) fn lent(block: &Live) -> usize {
    match NATIVE.then(|| block.content()) {
        None => block.size(),
        Some(Content::Span(span)) if span.tenant().is_shared() => block.size(),
        Some(Content::Large(single)) => single.extent().len(),
        Some(_) => 0,
    }
}

/// `account`, if any, is the one for the order's tag.
#[inline(always)]
pub(super) fn place(
    heap: Option<MyHeap>,
    account: Option<MyAccount>,
    order: &Order,
) -> Result<Live, Errno> {
    let &Order { layout, label, zeroed, .. } = order;
    if !NATIVE {
        return portable::allocate(layout, label, zeroed);
    }
    match AnyClass::of(layout) {
        Some(size) => heap.ok_or(Errno::NO_MEMORY)?.take_anyway(account, size, label, zeroed),
        None => place_alone(heap, order),
    }
}

/// Places a block that has pages of its own.
#[inline(never)]
fn place_alone(heap: Option<MyHeap>, order: &Order) -> Result<Live, Errno> {
    let (taken, is_huge) = match Placement::of(order.layout, os::page_size()) {
        Placement::Large(len) => {
            let need = order.run(len);
            let cached = heap.and_then(|heap| heap.depot().take_run(need));
            (cached.map_or_else(|| pages::take(&need), |run| Ok(Taken::used(run)))?, false)
        }
        _ => (huge::take(order.mapping(), order.zeroed)?, true),
    };
    let mut block =
        Live::from_run(taken.run, order.layout.size(), is_huge, order.cohort(), order.label);
    if order.zeroed {
        block.zero(taken.stale);
    }
    Ok(block)
}

/// Makes the block fit the order without copying it, if that can be done and is the better choice.
#[inline(never)]
pub(super) fn resize(block: Live, order: &Order) -> Result<Live, Live> {
    let (layout, page) = (order.layout, os::page_size());
    if !NATIVE {
        return portable::resize(block, layout.size());
    }
    let (mut block, resized) = match (block.content(), Placement::of(layout, page)) {
        (Content::Span(span), Placement::Span(class)) => (
            block,
            span.class() == class && (span.tenant().is_shared() || !order.label.is_sampled()),
        ),
        (Content::Large(_), Placement::Large(len)) => {
            block.with_run(order.cohort(), |run| resize_run(run, len, order))
        }
        (Content::Huge(_), _) if placement::stays_huge(layout, page) => {
            block.with_run(order.cohort(), |run| huge::resize(run, order.mapping()))
        }
        _ => (block, false),
    };
    if !resized {
        return Err(block);
    }
    // The system may have refused to cut a mapping.
    if super::hardened::IS_ON
        && matches!(block.content(), Content::Huge(_))
        && block.capacity() >= layout.size() + pages::SLICE
    {
        super::hardened::note_oversized();
    }
    block.set_size(layout.size());
    Ok(block)
}

/// Makes the block as small as it can be where it is, when there is no memory to move it to.
#[inline(never)]
pub(super) fn shrink_in_place(block: Live, order: &Order) -> Live {
    let len = placement::run_len(order.layout.size(), os::page_size());
    let (mut block, _) = match NATIVE.then(|| block.content()) {
        Some(Content::Large(_)) => {
            block.with_run(order.cohort(), |run| resize_run(run, len, order))
        }
        Some(Content::Huge(_)) => {
            block.with_run(order.cohort(), |run| huge::resize(run, order.mapping()))
        }
        _ => (block, true),
    };
    block.set_size(order.layout.size());
    block
}

fn resize_run(run: &mut Run, len: usize, order: &Order) -> bool {
    if len > run.len() {
        let growth = Need { align: 1, ..order.run(placement::ample(len) - run.len()) };
        return pages::extend(run, &growth);
    }
    if run.len() > placement::ample(len) {
        give_back(run.split_off(len));
    }
    true
}

fn give_back(run: Run) {
    let len = run.len();
    pages::give_back(run);
    purge::excess(len);
}

/// Gives the memory back. `account`, if any, is the one that the block was counted in.
#[inline(never)]
pub(super) fn release(block: Live, heap: Option<MyHeap>, account: Option<MyAccount>) {
    if !NATIVE {
        return portable::free(block);
    }
    match (block.release(), heap) {
        (Released::Block(block), Some(heap)) => heap.keep(block, account),
        (Released::Block(block), None) => MyHeap::do_without(block),
        (Released::Run(cohort, run), _) => {
            pages::note_free(cohort, run.extent());
            match heap {
                Some(heap) => heap.depot().give_run(run),
                None => give_back(run),
            }
        }
        (Released::Mapping(cohort, mapping), _) => {
            pages::note_free(cohort, mapping.extent());
            huge::give_back(mapping);
        }
    }
}

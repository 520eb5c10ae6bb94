//! Who holds which part of the arenas, for `vm::lookup` and `resident`.
//!
//! Both hold the page lock, under which no span can end.

#![allow(unsafe_code)]

use super::pages::{MAX_RUN, PAGES, SLICE};
use super::spans::{Owner, Role, Span};
use crate::os::Extent;
use crate::tracker::TagId;

/// A part of an arena that one tag holds: a span of its own, a large block, or a block in a shared
/// span, in its class's size. The id may be stale by the time it is read; `Tag::of` takes that.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub extent: Extent,
    pub tag: TagId,
}

/// The holder of `address`, if it is in an arena and has one.
pub(crate) fn owner_at(address: usize) -> Option<Holder> {
    let pages = PAGES.lock();
    let arena = pages.arenas().find(|arena| (arena.start..arena.end).contains(&address))?;
    // Only the first slice of a large block has a descriptor.
    let slices = (arena.start..=address).rev().step_by(SLICE).take(MAX_RUN / SLICE);
    let span = slices.filter_map(Span::find).next().filter(|span| address < span.extent().end)?;
    holder(span, address)
}

/// The caller holds the page lock.
fn holder(span: &Span, address: usize) -> Option<Holder> {
    if !span.is_shared() {
        return Some(Holder { extent: span.extent(), tag: span.owner().tag() });
    }
    // SAFETY: the span cannot end while the page lock is held.
    let (start, label) = unsafe { span.label_at(address) }?;
    let owner = Some(label.get()).filter(|owner| *owner != Owner::NOBODY)?;
    Some(Holder { extent: Extent::at(start, span.class().size()), tag: owner.tag() })
}

/// Appends the holders from `from` on, by address, while `out` has spare capacity, which must be
/// 8,192 at first. Returns where to go on, or `None` at the end.
///
/// It covers at most one arena, so allocating threads are not kept waiting for long.
pub(crate) fn survey(from: usize, out: &mut Vec<Holder>) -> Option<usize> {
    let pages = PAGES.lock();
    let arena = pages.arenas().find(|arena| arena.end > from)?;
    for address in (arena.start.max(from)..arena.end).step_by(SLICE) {
        let starts_here = |span: &&Span| span.base() == address && span.role() != Role::Huge;
        let Some(span) = Span::find(address).filter(starts_here) else { continue };
        let extent = span.extent();
        let step = if span.is_shared() { span.class().size() } else { extent.len() };
        if out.capacity() - out.len() < extent.len().div_ceil(step) {
            return Some(address);
        }
        out.extend(
            (extent.start..extent.end).step_by(step).filter_map(|block| holder(span, block)),
        );
    }
    Some(arena.end)
}

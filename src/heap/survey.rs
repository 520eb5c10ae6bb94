//! Who holds which part of the arenas, for `vm::lookup` and `resident`.
//!
//! Labels are read under the lock of their span's depot, one span at a time.

use super::depots::Locked;
use super::pages::{self, MAX_RUN, SLICE};
use super::spans::{Content, LockedSpan, Tenant};
use crate::os::Extent;
use crate::tracker::TagId;

/// A part of an arena that one tag holds: a dedicated span, a large block, or a block in a shared
/// span, in its class's size. The id may be stale by the time it is read; `Tag::of` takes that.
#[derive(Clone, Copy)]
pub(crate) struct Holding {
    pub extent: Extent,
    pub tag: TagId,
}

fn whole(content: Content) -> Option<Holding> {
    match content {
        Content::Span(span) => match span.tenant() {
            Tenant::Tag(tag) => Some(Holding { extent: span.extent(), tag }),
            Tenant::Shared(_) => None,
        },
        Content::Large(it) => Some(Holding { extent: it.extent(), tag: it.label().get().tag() }),
        _ => None,
    }
}

fn shared(span: &LockedSpan, address: usize) -> Option<Holding> {
    span.label_of(address).map(|(extent, label)| Holding { extent, tag: label.tag() })
}

/// The holding at `address`, which is in an arena, if there is one.
pub(crate) fn holding_at(address: usize) -> Option<Holding> {
    if let Content::Span(span) = Content::at(address)
        && span.tenant().is_shared()
    {
        return Locked::span_at(address, |_, locked| shared(&locked, address))?;
    }
    // Only the slice in which a large block starts has its descriptor.
    let slices = (pages::arena_from(address)?.start..=address).rev().step_by(SLICE);
    let mut holdings = slices.take(MAX_RUN / SLICE + 1).filter_map(|it| whole(Content::at(it)));
    holdings.find(|it| it.extent.start <= address).filter(|it| address < it.extent.end)
}

/// Appends the holdings from `from` on, by address, while `out` has spare capacity, which must be
/// 8,192 at first. It covers at most one arena, and returns where to go on, or `None` at the end.
pub(crate) fn survey(from: usize, out: &mut Vec<Holding>) -> Option<usize> {
    let arena = pages::arena_from(from)?;
    for address in (arena.start.max(from)..arena.end).step_by(SLICE) {
        let (content, room) = (Content::at(address), out.capacity() - out.len());
        match content {
            Content::Span(span) if span.tenant().is_shared() && span.extent().start == address => {
                let fits = Locked::span_at(address, |span, locked| {
                    let blocks = (address..span.extent().end).step_by(span.class().size());
                    let fits = blocks.len() <= room;
                    out.extend(blocks.filter(|_| fits).filter_map(|block| shared(&locked, block)));
                    fits
                });
                if fits == Some(false) {
                    return Some(address);
                }
            }
            _ if room == 0 => return Some(address),
            _ => out.extend(whole(content).filter(|it| it.extent.start / SLICE == address / SLICE)),
        }
    }
    Some(arena.end)
}

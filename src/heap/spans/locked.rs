//! What is done to a span under its depot's lock: it is made, hands out and takes back blocks, has its
//! holes purged, and ends.

#![allow(unsafe_code)]

use super::bits::Bits;
use super::class::{Class, INLINE_BLOCKS};
use super::descriptor::{Content, Descriptor, FOLLOWER, FREE, SPAN, Span};
use super::holes::{self, PAGE};
use super::label::{Label, LabelCell};
use super::tenant::{Mark, Tenant};
use crate::heap::pages::page_map::Place;
use crate::heap::pages::{Advising, SLICE, Taken, purge};
use crate::os::{self, Extent, Solo};
use crate::vm::run::Run;
use std::marker::PhantomData;

/// The addresses of blocks of spans that nobody uses, and that nothing else leads to.
pub(crate) struct FreeBlocks<'a>(&'a [usize]);

impl<'a> FreeBlocks<'a> {
    /// # Safety
    /// A block of a span starts at each address, and nothing else leads to it from now on.
    #[inline(always)]
    pub(crate) unsafe fn new(addresses: &'a [usize]) -> FreeBlocks<'a> {
        FreeBlocks(addresses)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The span of the first block.
    #[inline(always)]
    pub(crate) fn span(&self) -> Option<Span> {
        let address = *self.0.first()?;
        // SAFETY: the address was covered before the block was handed out.
        match Content::of(unsafe { Place::of_covered(address) }) {
            Content::Span(span) => Some(span),
            _ => freed_twice(address),
        }
    }

    /// Hands the blocks over in groups, one for each depot that has some of their spans.
    ///
    /// For each, `begin` gets the depot's number. `give` is then offered a span with the blocks from
    /// one of that span on, and takes what it can from their front.
    #[inline(always)]
    pub(crate) fn sort_out<D>(
        self,
        mut begin: impl FnMut(u8) -> D,
        mut give: impl FnMut(&mut D, Span, &mut FreeBlocks),
    ) {
        for blocks in self.0.chunks(u128::BITS as usize) {
            let mut left = u128::MAX >> (u128::BITS as usize - blocks.len());
            while left != 0 {
                let (mut pending, mut depot) = (std::mem::take(&mut left), None);
                while pending != 0 {
                    let start = pending.trailing_zeros() as usize;
                    let end = start + (pending >> start).trailing_ones() as usize;
                    pending &= !1 << (end - 1);
                    let mut rest = FreeBlocks(&blocks[start..end]);
                    while let Some(span) = rest.span() {
                        let before = rest.0.len();
                        give(depot.get_or_insert_with(|| begin(span.depot())), span, &mut rest);
                        if rest.0.len() == before {
                            left |= 1 << (end - before);
                            rest.0 = &rest.0[1..];
                        }
                    }
                }
            }
        }
    }

    /// Takes out the first block, with those after it that are its neighbours in `span`, all
    /// upwards or all downwards. Returns the lowest address and the number.
    #[inline(always)]
    fn split_row(&mut self, class: Class, span: Extent) -> (usize, usize) {
        let (blocks, first, size) = (self.0, self.0[0], class.size());
        let step = blocks.get(1).map_or(0, |second| second.wrapping_sub(first));
        let mut len = 1;
        if step == size || step == size.wrapping_neg() {
            let room = if step == size { span.end - size - first } else { first - span.start };
            let most = blocks.len().min(class.block_index(room) + 1);
            let miss =
                |at: usize, address: usize| address ^ first.wrapping_add(at.wrapping_mul(step));
            // Four at a time take one branch.
            while let Some([a, b, c, d]) = blocks[len..most].first_chunk()
                && miss(len, *a) | miss(len + 1, *b) | miss(len + 2, *c) | miss(len + 3, *d) == 0
            {
                len += 4;
            }
            while len < most && miss(len, blocks[len]) == 0 {
                len += 1;
            }
        }
        self.0 = &blocks[len..];
        (first.min(blocks[len - 1]), len)
    }
}

#[cold]
fn freed_twice(address: usize) -> ! {
    os::die(format_args!("the block at {address:#x} is not in use: was a block freed twice?"))
}

/// A span whose depot's lock this thread holds, so that it cannot end or move.
pub(crate) struct LockedSpan<'a>(Span, PhantomData<&'a *const ()>);

impl LockedSpan<'_> {
    /// # Safety
    /// The span has not ended, and this thread holds the lock of its depot while the result is used.
    #[inline(always)]
    pub(crate) unsafe fn new<'a>(span: Span) -> LockedSpan<'a> {
        LockedSpan(span, PhantomData)
    }

    /// Makes a span that has all of its blocks.
    ///
    /// # Safety
    /// This thread holds the lock of the depot with that number.
    pub(crate) unsafe fn open(taken: Taken, class: Class, tenant: Tenant, depot: u8) -> Span {
        let extent = taken.run.into_extent();
        let fits = extent.len() == class.span_len() && extent.start.is_multiple_of(SLICE);
        let Some(place) = Place::find(extent.start).filter(|_| fits) else {
            os::die(format_args!("internal error: a run does not suit its span"));
        };
        let (span, blocks) = (Span(place.descriptor()), class.blocks(tenant.is_shared()));
        let descriptor = span.0;
        descriptor.class.set(class.bits());
        descriptor.depot.set(depot);
        descriptor.notes.iter().for_each(|note| note.set(0));
        descriptor.purged_pages.set(0);
        descriptor.tenant.set(tenant.bits());
        descriptor.start.set((extent.start / SLICE) as u32);
        descriptor.free.set(span.capacity() as u16);
        descriptor.pristine.set(if taken.stale.is_empty() { 0 } else { u16::MAX });
        descriptor.labels.iter().for_each(|label| label.set(Label::FREE));
        if let Some(end) = span.row_end().filter(|_| !taken.stale.is_empty()) {
            // SAFETY: the labels lie in the span, which nobody else knows of yet.
            unsafe { LabelCell::clear(extent.start + end, blocks.end) };
        }
        let locked = LockedSpan(span, PhantomData);
        locked.bits().reset(blocks, span.gap());
        locked.describe_slices(Mark::new(tenant, class), FOLLOWER, SPAN);
        span
    }

    fn describe_slices(&self, mark: Mark, followers: u8, first: u8) {
        let (span, extent) = (self.0, self.0.extent());
        for address in (extent.start..extent.end).step_by(SLICE).rev() {
            let Some(place) = Place::find(address) else { continue };
            let descriptor: &Descriptor = place.descriptor();
            place.mark().set(mark.0);
            descriptor.start.set(span.number());
            // Pairs with `Content::of`.
            descriptor.state.release(if address == extent.start { first } else { followers });
        }
    }

    #[inline(always)]
    fn bits(&self) -> Bits<'_> {
        let span = self.0;
        let count = span.class().blocks(span.tenant().is_shared()).end;
        let words = if count <= INLINE_BLOCKS {
            span.0.bits.as_ptr()
        } else {
            std::ptr::with_exposed_provenance::<Solo<u64>>(span.base())
        };
        // SAFETY: the words lie in the descriptor, or else in the span's first blocks, which are never
        // handed out. The span does not end while `self` is borrowed.
        Bits(unsafe { std::slice::from_raw_parts(words, count.div_ceil(64)) })
    }

    /// The depot's own notes on the span, which start as zeroes.
    #[inline(always)]
    pub(crate) fn notes(&self) -> &[Solo<u8>; 2] {
        &self.0.0.notes
    }

    /// # Safety
    /// This thread holds the lock of the depot with that number too.
    pub(crate) unsafe fn move_to(self, depot: u8) {
        self.0.0.depot.set(depot);
    }

    /// Fills `out`, which is no longer than the span has blocks, so that the lowest address comes
    /// last. Says whether all those blocks hold zeroes.
    #[inline]
    pub(crate) fn take(&self, out: &mut [usize]) -> bool {
        let (span, count) = (self.0, out.len());
        let (base, size, pristine) = (span.base(), span.class().size(), span.0.pristine.get());
        let (mut left, mut is_pristine, mut end) = (count, true, 0);
        self.bits().take(count, |blocks| {
            let mut address = base + blocks.end * size;
            for slot in &mut out[left - blocks.len()..left] {
                address -= size;
                *slot = address;
            }
            is_pristine &= blocks.start >= usize::from(pristine);
            (left, end) = (left - blocks.len(), blocks.end);
        });
        if left > 0 {
            os::die(format_args!("the span at {base:#x} is corrupt: was a block overrun?"));
        }
        span.0.free.sub(count as u16);
        span.0.pristine.set(pristine.max(end as u16));
        is_pristine
    }

    /// Takes back the blocks at the front of `blocks` that are this span's.
    #[inline(always)]
    pub(crate) fn put(&self, blocks: &mut FreeBlocks) {
        let (span, bits, before) = (self.0, self.bits(), blocks.len());
        let (class, extent) = (span.class(), span.extent());
        while blocks.0.first().is_some_and(|first| first.wrapping_sub(extent.start) < extent.len())
        {
            let (address, len) = blocks.split_row(class, extent);
            let first = class.block_index(address - extent.start);
            if !bits.set(first..first + len) {
                freed_twice(address);
            }
        }
        span.0.free.add((before - blocks.len()) as u16);
    }

    /// Ends the span if it has all of its blocks, and returns its pages.
    pub(crate) fn close(self) -> Option<Run> {
        (self.0.free_count() == self.0.capacity()).then(|| {
            self.describe_slices(Mark(0), FREE, FREE);
            // SAFETY: `open` gave up this run. No block of it is out, and nothing finds it from now on.
            unsafe { Run::from_extent(self.0.extent()) }
        })
    }

    /// The pages that no block outside the span needs.
    #[inline(never)]
    pub(crate) fn holes(&self) -> Holes {
        let span = self.0;
        let pages = holes::unneeded(
            span.class(),
            span.class().blocks(span.tenant().is_shared()).end,
            span.row_end(),
            self.bits(),
        );
        Holes { base: span.base(), pages }
    }

    /// Notes how many of its bytes are not committed.
    pub(crate) fn set_purged_bytes(&self, bytes: usize) {
        self.0.0.purged_pages.set((bytes / PAGE) as u8);
    }

    /// The block in use that holds `address` and its label, if there is one and the span is shared.
    pub(crate) fn label_of(&self, address: usize) -> Option<(Extent, Label)> {
        let span = self.0;
        // The label of a block that the span has may lie in a purged page, which a read would map.
        let is_out =
            |index: &usize| span.tenant().is_shared() && !self.bits().all(*index..index + 1);
        let block = span.block(span.index_of(address).filter(is_out)?);
        // SAFETY: a block starts there, and the span cannot end under the lock.
        Some((block, unsafe { span.label_at(block.start) }.get())).filter(|it| it.1.is_in_use())
    }
}

/// Pages of a span that hold only free blocks and their labels.
pub(crate) struct Holes {
    base: usize,
    pages: u128,
}

impl Holes {
    pub(crate) fn bytes(&self) -> usize {
        self.pages.count_ones() as usize * PAGE
    }

    /// Gives them to the system, and returns how many of their bytes are not committed.
    ///
    /// # Safety
    /// Since they were found, and until this returns, the span hands out no block and does not end.
    pub(crate) unsafe fn purge(self, advising: &Advising) -> usize {
        let extent = |pages: std::ops::Range<usize>| {
            Extent::at(self.base + pages.start * PAGE, pages.len() * PAGE).narrowed(os::page_size())
        };
        let holes = holes::stretches(self.pages).map(extent).filter(|hole| !hole.is_empty());
        // SAFETY: no other thread uses these pages of the span. Each run is dropped right after the call.
        holes.map(|hole| purge::hole(advising, &mut unsafe { Run::from_extent(hole) })).sum()
    }
}

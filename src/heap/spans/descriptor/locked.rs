//! What is done to a span under its heap's lock: it is made, changes its role or heap, and ends.

#![allow(unsafe_code)]

use super::flow::{BIAS, KEEPING, Remote, corrupt};
use super::span::PRISTINE;
use super::{BULKY, Descriptor, FOLLOWER, FREE, Home, SHARED, SPAN, Span};
use crate::heap::pages::{SLICE, Taken, page_map};
use crate::heap::spans::holes::Shape;
use crate::heap::spans::{Class, Label, Role};
use crate::os::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::os::{self, Extent};
use crate::vm::run::Run;
use std::marker::PhantomData;

impl Span {
    fn followers(self) -> impl Iterator<Item = &'static Descriptor> {
        (self.base() + SLICE..self.extent().end).step_by(SLICE).filter_map(page_map::find)
    }
}

/// A span whose heap's lock this thread holds, so that it keeps its role and cannot end.
pub(crate) struct LockedSpan<'a>(Span, PhantomData<&'a *const ()>);

impl LockedSpan<'_> {
    /// # Safety
    /// This thread holds the lock of the span's heap for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn new<'a>(span: Span) -> LockedSpan<'a> {
        LockedSpan(span, PhantomData)
    }

    /// Makes an empty span, in transit. A dedicated one has a `label`.
    ///
    /// # Safety
    /// As for [`LockedSpan::assign`].
    pub(crate) unsafe fn open(
        taken: Taken,
        class: Class,
        label: Option<Label>,
        home: Home,
    ) -> Span {
        let extent = taken.run.into_extent();
        let fits = extent.len() == class.span_len() && extent.start.is_multiple_of(SLICE);
        let Some(span) = page_map::find(extent.start).filter(|_| fits).map(Span) else {
            os::die(format_args!("internal error: a run does not suit its span"));
        };
        let (descriptor, shape) = (span.0, Shape { class, is_shared: label.is_none() });
        descriptor.local.clear();
        // Nobody has a block of it yet, and whatever hands one over orders this.
        descriptor.remote.store(0, Relaxed);
        descriptor.used.set(BIAS + shape.capacity() as u16);
        descriptor.unlinked.set(u16::MAX);
        descriptor.purged_pages.set(0);
        descriptor.class.set(class.bits() | if taken.stale.is_empty() { PRISTINE } else { 0 });
        match label {
            Some(label) => descriptor.label.set(label),
            None => descriptor.label.set_stride(class.stride()),
        }
        descriptor.start.set((extent.start / SLICE) as u32);
        LockedSpan(span, PhantomData).set_home(home, shape.is_shared);
        for follower in span.followers() {
            follower.start.set(span.number());
            follower.set_state(FOLLOWER);
        }
        descriptor.set_state(SPAN + Role::InTransit as u8);
        span
    }

    /// Moves a span that is in transit to another heap.
    ///
    /// # Safety
    /// `home` has the addresses of a heap whose lock this thread holds, and of one of its accounts.
    /// No free onto the span's `local` list is under way.
    pub(crate) unsafe fn assign(self, home: Home) {
        self.set_home(home, self.0.is_shared());
    }

    fn set_home(&self, home: Home, is_shared: bool) {
        let bulky = if self.0.class().is_small() { 0 } else { BULKY };
        self.0.0.account.set(home.account);
        // Pairs with `Span::heap`.
        self.0.0.heap.release(home.heap + if is_shared { SHARED + bulky } else { 0 });
    }

    /// How many blocks are in use or in a bin. Unless the span is current or in transit, a stale
    /// value is too high.
    pub(crate) fn in_use(&self) -> usize {
        let (descriptor, shape) = (self.0.0, self.0.shape());
        // These pair with `free_local` and `free_remote`, so that the freers are done with the blocks.
        let (used, remote) =
            (descriptor.used.acquire() & !KEEPING, Remote(descriptor.remote.load(Acquire)));
        let free = usize::from(BIAS)
            + usize::from(remote.blocks())
            + shape.count(descriptor.unlinked.get());
        let in_use = usize::from(used).wrapping_sub(free);
        if in_use > shape.capacity() {
            corrupt(self.0);
        }
        in_use
    }

    #[inline(always)]
    pub(crate) fn set_role(&self, role: Role, epoch: u8) {
        let (descriptor, shape) = (self.0.0, self.0.shape());
        let in_use = if role == Role::Purged { self.in_use() } else { 0 };
        let due_at = role.due_at(shape.capacity(), in_use);
        let threshold = due_at.map_or(0, |at| {
            u64::from(BIAS) + (shape.count(descriptor.unlinked.get()) + at + 1) as u64
        });
        // Only this function changes the threshold, under the lock.
        let shift =
            threshold.wrapping_sub(Remote(descriptor.remote.load(Relaxed)).threshold().into());
        if shift != 0 {
            // It is one step with the frees: each is counted before it, or sees the new threshold.
            // `Release` pairs with `free_remote`.
            descriptor.remote.fetch_add(shift.wrapping_add(shift << 16), AcqRel);
        }
        descriptor.since.set(epoch);
        descriptor.set_state(SPAN + role as u8);
    }

    /// A stale value errs towards "not yet", since `used` only falls and the level only rises.
    pub(crate) fn is_due(&self) -> bool {
        let remote = Remote(self.0.0.remote.load(Relaxed));
        remote.threshold() != 0 && self.0.0.used.get() & !KEEPING < remote.level()
    }

    /// Ends the span if it is empty, and returns its pages.
    pub(crate) fn close(self) -> Option<Run> {
        let span = self.0;
        if matches!(span.role(), Role::Current | Role::InTransit) || self.in_use() > 0 {
            return None;
        }
        span.followers().for_each(|follower| follower.set_state(FREE));
        span.0.heap.set(0);
        span.0.account.set(0);
        span.0.set_state(FREE);
        // SAFETY: `open` gave up this run. Every block is on the span's own lists, nobody takes from
        // those in this role without the lock, and nothing finds the span from now on.
        Some(unsafe { Run::from_extent(span.extent()) })
    }

    /// The label of the block that holds `address`, unless the span is dedicated or has no block there.
    pub(crate) fn label_of(&self, address: usize) -> Option<(Extent, Label)> {
        let block = self.0.block(self.0.linked_block(address).filter(|_| self.0.is_shared())?);
        // SAFETY: a block starts there, and the span cannot end under the lock.
        Some((block, unsafe { self.0.label_at(block.start) }.get()))
    }
}

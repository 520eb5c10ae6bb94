//! A block that is in use, as a value.

#![allow(unsafe_code)]

use super::{Class, Content, Descriptor, FreeBlock, Label, LabelCell, Single, Span};
use crate::heap::pages::{Cohort, page_map};
use crate::os::{self, Extent};
use crate::vm::run::Run;
use std::ptr::NonNull;

/// A block that nmt has handed out, and that is this thread's to use or give up. It travels in two
/// registers.
#[repr(C)]
#[must_use = "a block that is dropped is leaked"]
pub(crate) struct Live {
    pointer: NonNull<u8>,
    /// The size for which it is counted. The block is at least that long.
    size: usize,
}

impl Live {
    /// # Safety
    /// `pointer` is a block of nmt's that is counted for `size` bytes, and nothing else uses it.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(pointer: *mut u8, size: usize) -> Live {
        // SAFETY: nmt hands out no block at address zero.
        Live { pointer: unsafe { NonNull::new_unchecked(pointer) }, size }
    }

    /// A hardened build checks here what the block was linked to.
    ///
    /// # Safety
    /// The block was just taken from a free list, and its class has room for `size` bytes.
    #[inline(always)]
    pub(crate) unsafe fn from_free(block: FreeBlock, size: usize) -> Live {
        // SAFETY: nothing else leads to a `FreeBlock`. The pointer has the arena's provenance.
        let live =
            unsafe { Live::from_raw(std::ptr::with_exposed_provenance_mut(block.address()), size) };
        if cfg!(feature = "hardened") {
            // SAFETY: it is the descriptor of the block's slice.
            unsafe { live.descriptor().check_link(&block) };
        }
        live
    }

    /// Makes a large or huge block of a run whose descriptor exists.
    pub(crate) fn from_run(
        run: Run,
        size: usize,
        is_huge: bool,
        cohort: Cohort,
        label: Label,
    ) -> Live {
        let extent = run.into_extent();
        Single::open(extent, is_huge, cohort).label().set(label);
        // SAFETY: the run was given up just now, is described, and is at least that long.
        unsafe { Live::from_raw(extent.as_ptr(), size.min(extent.len())) }
    }

    /// The pointer has the mapping's provenance, and not that of whoever used the block last.
    #[inline(always)]
    pub(crate) fn into_ptr(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address())
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.pointer.addr().get()
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// The descriptor of the slice in which the block starts.
    #[inline(always)]
    pub(crate) fn descriptor(&self) -> &'static Descriptor {
        if !os::NATIVE {
            os::die(format_args!(
                "internal error: the system allocator's blocks have no descriptor"
            ));
        }
        // SAFETY: the block's address was covered before the block was handed out.
        unsafe { page_map::locate(self.address()) }
    }

    #[inline(always)]
    pub(crate) fn content(&self) -> Content {
        self.descriptor().content()
    }

    /// The most bytes that the block can hold where it is.
    pub(crate) fn capacity(&self) -> usize {
        match self.content() {
            Content::Dedicated(span) | Content::Shared(span) => span.class().size(),
            Content::Large(single) | Content::Huge(single) => single.extent().len(),
            Content::Free => self.not_in_use(),
        }
    }

    /// Changes the size for which it is counted, if it has room for that.
    #[inline]
    pub(crate) fn set_size(&mut self, size: usize) {
        self.size = if size <= self.size { size } else { size.min(self.capacity()) };
    }

    /// The block's own label in a shared span, and otherwise that of its descriptor.
    #[inline(always)]
    pub(crate) fn label(&self) -> &LabelCell {
        match self.content() {
            // SAFETY: the block starts in this span, and keeps it from ending while it is borrowed.
            Content::Shared(span) => unsafe { span.label_at(self.address()) },
            Content::Dedicated(span) => span.label(),
            Content::Large(single) | Content::Huge(single) => single.label(),
            Content::Free => self.not_in_use(),
        }
    }

    /// Whether a block that is in use starts at the address, in a shared span of the small `class`.
    #[inline(always)]
    pub(crate) fn is_in_use_as(&self, class: Class) -> bool {
        let descriptor = page_map::find::<Descriptor>(self.address());
        // SAFETY: whether the span can end is as in `look_up`.
        descriptor.is_some_and(|it| unsafe { it.has_in_use(class, self.address()) })
    }

    /// What is known of the address, without trusting that it is a block: the start of the block
    /// that holds it, and that block's label.
    pub(crate) fn look_up(&self) -> Option<(usize, Label)> {
        match Content::at(self.address()) {
            Content::Shared(span) => {
                let start = span.block(span.linked_block(self.address())?).start;
                // SAFETY: a block starts there. A valid block keeps its span from ending, and without
                // one this races with the end, which is the kind of fault that is being looked for.
                Some((start, unsafe { span.label_at(start) }.get()))
            }
            Content::Large(it) | Content::Huge(it) => Some((it.extent().start, it.label().get())),
            Content::Dedicated(_) | Content::Free => None,
        }
    }

    #[cold]
    pub(crate) fn not_in_use(&self) -> ! {
        let address = self.address();
        os::die(format_args!("the block at {address:#x} is not in use: was a block freed twice?"))
    }

    /// Gives up a block of a span. In a shared span, `label` is its label.
    ///
    /// # Safety
    /// The block is in a span.
    #[inline(always)]
    pub(crate) unsafe fn into_free(self, label: Option<&LabelCell>) -> FreeBlock {
        if let Some(label) = label {
            label.set(Label::FREE);
        }
        // SAFETY: the block starts in a span, and the value that led to it is consumed.
        unsafe { FreeBlock::at(self.address()) }
    }

    /// Gives the memory back as a thread without a heap would. A span comes back if it may be due.
    pub(crate) fn release(self) -> Released {
        match self.content() {
            // SAFETY: the block is in this span, which it keeps from ending until it is pushed.
            Content::Dedicated(span) | Content::Shared(span) => unsafe {
                let label = span.is_shared().then(|| span.label_at(self.address()));
                Released::ToSpan(span.free_remote(self.into_free(label)).then_some(span))
            },
            Content::Large(single) => Released::Run(single.cohort(), self.close(single)),
            Content::Huge(single) => Released::Mapping(single.cohort(), self.close(single)),
            Content::Free => self.not_in_use(),
        }
    }

    fn close(self, single: Single) -> Run {
        let extent = single.extent();
        single.close();
        // SAFETY: `from_run` gave up this run, and the value that led to it since then is consumed.
        unsafe { Run::from_extent(extent) }
    }

    /// Lets `change` resize or move the pages of a large or huge block, which is then of `cohort`.
    pub(crate) fn with_run<R>(
        self,
        cohort: Cohort,
        change: impl FnOnce(&mut Run) -> R,
    ) -> (Live, R) {
        let (size, label) = (self.size, self.label().get());
        // The descriptor goes first: once a mapping has moved, its old address may be somebody else's.
        let (mut run, is_huge) = match self.content() {
            Content::Large(single) => (self.close(single), false),
            Content::Huge(single) => (self.close(single), true),
            _ => self.not_in_use(),
        };
        let result = change(&mut run);
        (Live::from_run(run, size, is_huge, cohort, label), result)
    }

    /// Writes zeroes to as much of `part` as lies in the block.
    #[inline(always)]
    pub(crate) fn zero(&mut self, part: Extent) {
        let part = part.within(Extent::at(self.address(), self.size));
        if !part.is_empty() {
            // SAFETY: the part lies in the block, which is borrowed exclusively.
            unsafe { self.pointer.add(part.start - self.address()).write_bytes(0, part.len()) };
        }
    }

    /// Copies as much of `other` as fits.
    #[inline(always)]
    pub(crate) fn copy_from(&mut self, other: &Live) {
        // SAFETY: two live blocks never overlap, and both are at least that long.
        unsafe { self.pointer.copy_from_nonoverlapping(other.pointer, self.size.min(other.size)) };
    }
}

/// What is left to do once a block has been given up.
pub(crate) enum Released {
    ToSpan(Option<Span>),
    Run(Cohort, Run),
    Mapping(Cohort, Run),
}

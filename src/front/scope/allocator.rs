//! An allocator handle for collections.

#![allow(unsafe_code)]

use crate::{Nmt, Tag};
use allocator_api2::alloc::{AllocError, Allocator};
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::NonNull;

/// Charges a collection to one tag, wherever it grows. It need not be the global allocator.
///
/// ```
/// let index = nmt::Tag::named("index")?;
/// let mut keys = allocator_api2::vec::Vec::new_in(index.allocator());
/// keys.extend([1u64, 2, 3, 4]);
/// assert_eq!(index.usage().live_bytes, 32);
/// # Ok::<(), nmt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TagAllocator(Tag);

impl Tag {
    /// An `allocator_api2` allocator whose blocks belong to this tag.
    pub fn allocator(&self) -> TagAllocator {
        TagAllocator(self.clone())
    }
}

fn block(pointer: *mut u8, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    Ok(NonNull::slice_from_raw_parts(NonNull::new(pointer).ok_or(AllocError)?, layout.size()))
}

impl TagAllocator {
    fn take(&self, layout: Layout, zeroed: bool) -> Result<NonNull<[u8]>, AllocError> {
        if layout.size() == 0 {
            return block(std::ptr::without_provenance_mut(layout.align()), layout);
        }
        let _entered = self.0.enter();
        // SAFETY: the size is not zero.
        block(unsafe { if zeroed { Nmt.alloc_zeroed(layout) } else { Nmt.alloc(layout) } }, layout)
    }

    /// # Safety
    /// As for `Allocator::grow` or `Allocator::shrink`.
    unsafe fn resize(
        &self,
        pointer: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        if old.size() != 0 && new.size() != 0 && old.align() == new.align() {
            // SAFETY: the block is nmt's, with layout `old`.
            return block(unsafe { Nmt.realloc(pointer.as_ptr(), old, new.size()) }, new);
        }
        let moved = self.allocate(new)?;
        // SAFETY: the blocks are distinct and that long, and the caller gives up the old one.
        unsafe {
            moved.cast::<u8>().copy_from_nonoverlapping(pointer, old.size().min(new.size()));
            self.deallocate(pointer, old);
        }
        Ok(moved)
    }
}

// SAFETY: blocks are nmt's, exactly as long as their layout, and outlive every handle.
unsafe impl Allocator for TagAllocator {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.take(layout, false)
    }

    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.take(layout, true)
    }

    unsafe fn deallocate(&self, pointer: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: by the caller's promise.
            unsafe { Nmt.dealloc(pointer.as_ptr(), layout) }
        }
    }

    unsafe fn grow(
        &self,
        pointer: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: by the caller's promise.
        unsafe { self.resize(pointer, old, new) }
    }

    unsafe fn shrink(
        &self,
        pointer: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: by the caller's promise.
        unsafe { self.resize(pointer, old, new) }
    }
}

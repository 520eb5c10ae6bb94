//! An allocator handle for collections.

#![allow(unsafe_code)]

use crate::{Nmt, Tag};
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
    /// An allocator whose blocks belong to this tag, for both versions 0.2 and 0.4 of `allocator_api2`.
    pub fn allocator(&self) -> TagAllocator {
        TagAllocator(self.clone())
    }
}

type Block = NonNull<[u8]>;

fn block(pointer: *mut u8, layout: Layout) -> Option<Block> {
    Some(NonNull::slice_from_raw_parts(NonNull::new(pointer)?, layout.size()))
}

// A block of size zero is a dangling pointer. Any other comes from `Nmt`, with the same layout.
impl TagAllocator {
    fn take(&self, layout: Layout, zeroed: bool) -> Option<Block> {
        if layout.size() == 0 {
            return block(std::ptr::without_provenance_mut(layout.align()), layout);
        }
        let _entered = self.0.enter();
        // SAFETY: the size is not zero.
        block(unsafe { if zeroed { Nmt.alloc_zeroed(layout) } else { Nmt.alloc(layout) } }, layout)
    }

    /// # Safety
    /// `take` or `resize` returned `pointer` for `layout`, and it is not used again.
    unsafe fn free(pointer: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: the size is not zero, so `take` or `resize` had the block from `Nmt`.
            unsafe { Nmt.dealloc(pointer.as_ptr(), layout) }
        }
    }

    /// # Safety
    /// `take` or `resize` returned `pointer` for `old`, and it is not used again if this succeeds.
    unsafe fn resize(&self, pointer: NonNull<u8>, old: Layout, new: Layout) -> Option<Block> {
        if old.size() != 0 && new.size() != 0 && old.align() == new.align() {
            // SAFETY: the old size is not zero, so the block is `Nmt`'s. The new size is not zero, and
            // is valid for this alignment because `new` is a `Layout`.
            return block(unsafe { Nmt.realloc(pointer.as_ptr(), old, new.size()) }, new);
        }
        let moved = self.take(new, false)?;
        // SAFETY: `moved` is new, so the blocks are distinct, and each has at least the smaller size.
        // The call succeeds from here on, so the old block is not used again.
        unsafe {
            moved.cast::<u8>().copy_from_nonoverlapping(pointer, old.size().min(new.size()));
            TagAllocator::free(pointer, old);
        }
        Some(moved)
    }
}

/// Each version of `allocator_api2` has a trait of its own, with the same methods and contract.
macro_rules! implement_allocator {
    ($api:ident) => {
        const _: () = {
            use $api::alloc::{AllocError, Allocator};

            // SAFETY: a block belongs to the heap and not to a handle, so it outlives every handle and
            // any clone may free it. It is exactly as long as its layout, so a layout that *fits* it,
            // in the trait's sense, is the one that `take` or `resize` was given.
            unsafe impl Allocator for TagAllocator {
                fn allocate(&self, layout: Layout) -> Result<Block, AllocError> {
                    self.take(layout, false).ok_or(AllocError)
                }

                fn allocate_zeroed(&self, layout: Layout) -> Result<Block, AllocError> {
                    self.take(layout, true).ok_or(AllocError)
                }

                unsafe fn deallocate(&self, pointer: NonNull<u8>, layout: Layout) {
                    // SAFETY: the trait requires a live block of this allocator that `layout` fits.
                    unsafe { TagAllocator::free(pointer, layout) }
                }

                unsafe fn grow(
                    &self,
                    pointer: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Result<Block, AllocError> {
                    // SAFETY: the trait requires a live block of this allocator that `old` fits.
                    unsafe { self.resize(pointer, old, new) }.ok_or(AllocError)
                }

                unsafe fn shrink(
                    &self,
                    pointer: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Result<Block, AllocError> {
                    // SAFETY: the trait requires a live block of this allocator that `old` fits.
                    unsafe { self.resize(pointer, old, new) }.ok_or(AllocError)
                }
            }
        };
    };
}

implement_allocator!(allocator_api2);
// hashbrown and bumpalo use this one.
implement_allocator!(allocator_api2_02);

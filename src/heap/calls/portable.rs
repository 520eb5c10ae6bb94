//! Blocks on the portable back end: the system allocator's, with their owner in a header.

#![allow(unsafe_code)]

use crate::heap::spans::Owner;
use crate::os::Errno;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::with_exposed_provenance_mut;

/// The layout with its header, which is as long as the new alignment.
fn with_header(size: usize, align: usize) -> Option<Layout> {
    let align = align.max(size_of::<Owner>());
    Layout::from_size_align(size.checked_add(align)?, align).ok()
}

pub(super) fn allocate(layout: Layout, owner: Owner, zeroed: bool) -> Result<usize, Errno> {
    let whole = with_header(layout.size(), layout.align()).ok_or(Errno::NO_MEMORY)?;
    // SAFETY: the size is not zero.
    let start = unsafe { if zeroed { System.alloc_zeroed(whole) } else { System.alloc(whole) } };
    if start.is_null() {
        return Err(Errno::NO_MEMORY);
    }
    let address = start.expose_provenance() + whole.align();
    // SAFETY: the block was made just now.
    unsafe { set_owner(address, owner) };
    Ok(address)
}

/// # Safety
/// The caller holds the block at `address`.
pub(super) unsafe fn owner(address: usize) -> Owner {
    // SAFETY: the header ends with the owner, aligned.
    unsafe { with_exposed_provenance_mut::<Owner>(address - size_of::<Owner>()).read() }
}

/// # Safety
/// The caller holds the block at `address`.
pub(super) unsafe fn set_owner(address: usize, owner: Owner) {
    // SAFETY: as in `owner`.
    unsafe { with_exposed_provenance_mut::<Owner>(address - size_of::<Owner>()).write(owner) }
}

/// # Safety
/// The caller holds the block at `address`, which has `layout`, and after a success uses the result.
pub(super) unsafe fn resize(address: usize, layout: Layout, size: usize) -> Option<usize> {
    let (old, new) =
        (with_header(layout.size(), layout.align())?, with_header(size, layout.align())?);
    // SAFETY: the system allocator made it with `old`, and `new` is a valid layout.
    let start = unsafe {
        System.realloc(with_exposed_provenance_mut(address - old.align()), old, new.size())
    };
    (!start.is_null()).then(|| start.expose_provenance() + new.align())
}

/// # Safety
/// The caller gives up the block at `address`, which has `layout`.
pub(super) unsafe fn free(address: usize, layout: Layout) {
    if let Some(whole) = with_header(layout.size(), layout.align()) {
        // SAFETY: the system allocator made it with `whole`.
        unsafe { System.dealloc(with_exposed_provenance_mut(address - whole.align()), whole) }
    }
}

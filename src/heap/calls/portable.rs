//! Blocks on the portable back end: the system allocator's, with a header.

#![allow(unsafe_code)]

use crate::heap::spans::{Label, Live};
use crate::os::{self, Errno, NATIVE};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::with_exposed_provenance_mut;

/// It lies just before the block, in a margin that is as long as the whole allocation's alignment.
#[derive(Clone, Copy)]
struct Header {
    /// The system allocator's size, which a shrink that failed leaves larger than the block needs.
    size: usize,
    align_log: u32,
    label: Label,
}

fn whole(size: usize, align: usize) -> Option<Layout> {
    let align = align.max(size_of::<Header>());
    Layout::from_size_align(size.checked_add(align)?, align).ok()
}

fn header(block: &Live) -> *mut Header {
    if NATIVE {
        os::die(format_args!("internal error: only the system allocator's blocks have a header"));
    }
    with_exposed_provenance_mut(block.address() - size_of::<Header>())
}

/// The block's label, and the layout that the system allocator knows.
fn read(block: &Live) -> (Label, Layout) {
    // SAFETY: on this back end `finish` makes every block, and writes its header from a layout.
    unsafe {
        let Header { size, align_log, label } = header(block).read();
        (label, Layout::from_size_align_unchecked(size, 1 << align_log))
    }
}

/// # Safety
/// The system allocator has just given `start` for `whole`, which is that function's for `size`.
unsafe fn finish(start: *mut u8, whole: Layout, size: usize, label: Label) -> Live {
    // SAFETY: the margin has room for an aligned header, and `size` bytes follow it.
    unsafe {
        let block = Live::from_raw(
            with_exposed_provenance_mut(start.expose_provenance() + whole.align()),
            size,
        );
        header(&block).write(Header {
            size: whole.size(),
            align_log: whole.align().ilog2(),
            label,
        });
        block
    }
}

pub(super) fn allocate(layout: Layout, label: Label, zeroed: bool) -> Result<Live, Errno> {
    let whole = whole(layout.size(), layout.align()).ok_or(Errno::NO_MEMORY)?;
    // SAFETY: the margin makes the size more than zero, and `finish` gets what the call gave.
    unsafe {
        let start = if zeroed { System.alloc_zeroed(whole) } else { System.alloc(whole) };
        if start.is_null() {
            Err(Errno::NO_MEMORY)
        } else {
            Ok(finish(start, whole, layout.size(), label))
        }
    }
}

pub(super) fn label(block: &Live) -> Label {
    read(block).0
}

pub(super) fn relabel(block: &mut Live, label: Label) {
    // SAFETY: the block has a header, as in `read`, and is borrowed exclusively.
    unsafe { (*header(block)).label = label };
}

pub(super) fn resize(block: Live, size: usize) -> Result<Live, Live> {
    let (label, old) = read(&block);
    let Some(new) = whole(size, old.align()) else { return Err(block) };
    // SAFETY: the system allocator made it with `old`, `new` is a valid layout with that alignment,
    // and after a success the old block is dropped unused.
    unsafe {
        let start = with_exposed_provenance_mut(block.address() - old.align());
        let start = System.realloc(start, old, new.size());
        if start.is_null() { Err(block) } else { Ok(finish(start, new, size, label)) }
    }
}

pub(super) fn free(block: Live) {
    let whole = read(&block).1;
    // SAFETY: the system allocator made it with `whole`, and the block is consumed.
    unsafe { System.dealloc(with_exposed_provenance_mut(block.address() - whole.align()), whole) }
}

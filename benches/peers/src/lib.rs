//! The least that an allocator can do, with and without tags. It shows what is left to gain.
//!
//! A small block comes from a free list of its thread, and goes back to that of whichever thread frees
//! it. No memory is ever returned, or used for another size, so it suits only workloads on one thread.
//! Larger blocks are mimalloc's.

use std::alloc::{GlobalAlloc, Layout, handle_alloc_error};
use std::cell::Cell;
use std::ptr::null_mut;

use mimalloc::MiMalloc;
use workloads::{TAG_COUNT, Tags};

const CHUNK: usize = 64 << 10;
/// Chunks are cut from slabs, since mimalloc pads each block that has their alignment.
const SLAB: usize = 4 << 20;
const MAX_SIZE: usize = 1 << 10;
/// How many size classes there are.
pub const CLASSES: usize = MAX_SIZE / STEP + 1;
const STEP: usize = 16;
/// A chunk starts with its labels, which are one byte each.
const LABELS: usize = CHUNK / STEP;

/// Nothing is counted.
pub const NO_TAGS: usize = 0;
/// Tags share their free lists, and each block has a label.
pub const EACH_BLOCK: usize = 1;

/// `RUN` says how a free finds the tag. Any value but the two above is a number of bytes: each run of
/// that length has one label, and each tag has free lists of its own.
#[derive(Default)]
pub struct Floor<const RUN: usize>;

struct Account {
    /// Bytes and blocks in one word.
    allocated: Cell<u64>,
    freed: Cell<u64>,
    bins: [Cell<*mut u8>; CLASSES],
}

struct Thread {
    tag: Cell<u8>,
    accounts: [Account; TAG_COUNT],
    /// For each class, the start of what is unused of its latest chunk.
    unused: [Cell<*mut u8>; CLASSES],
    /// The start of what is unused of the latest slab.
    slab: Cell<*mut u8>,
}

thread_local! {
    static THREAD: Thread = const {
        const fn nulls() -> [Cell<*mut u8>; CLASSES] {
            [const { Cell::new(null_mut()) }; CLASSES]
        }
        Thread {
            tag: Cell::new(0),
            accounts: [const { Account { allocated: Cell::new(0), freed: Cell::new(0), bins: nulls() } };
                TAG_COUNT],
            unused: nulls(),
            slab: Cell::new(null_mut()),
        }
    };
}

impl Thread {
    fn next_chunk(&self) -> *mut u8 {
        let mut chunk = self.slab.get();
        if chunk.addr().is_multiple_of(SLAB) {
            let slab = Layout::from_size_align(SLAB, SLAB).unwrap();
            // SAFETY: the layout is not empty.
            chunk = unsafe { MiMalloc.alloc(slab) };
            if chunk.is_null() {
                handle_alloc_error(slab);
            }
        }
        self.slab.set(chunk.wrapping_add(CHUNK));
        chunk
    }
}

static RECIPROCALS: [u32; CLASSES] = {
    let (mut reciprocals, mut class) = ([0; CLASSES], 1);
    while class < CLASSES {
        reciprocals[class] = u32::MAX / (class * STEP) as u32 + 1;
        class += 1;
    }
    reciprocals
};

/// The class of a small block.
#[inline]
pub fn class_of(layout: Layout) -> Option<usize> {
    (layout.size() <= MAX_SIZE && layout.align() <= STEP).then(|| layout.size().div_ceil(STEP))
}

fn count(counter: &Cell<u64>, layout: Layout) {
    counter.set(counter.get().wrapping_add((layout.size() as u64) << 30 | 1));
}

impl<const RUN: usize> Floor<RUN> {
    fn label(block: *mut u8, class: usize) -> *mut u8 {
        let offset = block.addr() % CHUNK;
        let index = match RUN {
            EACH_BLOCK => (offset * RECIPROCALS[class] as usize) >> 32,
            _ => offset / RUN,
        };
        block.wrapping_sub(offset).wrapping_add(index)
    }

    fn bin(thread: &Thread, tag: u8, class: usize) -> &Cell<*mut u8> {
        let holder = if RUN > EACH_BLOCK { usize::from(tag) % TAG_COUNT } else { 0 };
        &thread.accounts[holder].bins[class]
    }

    /// Links the blocks of the next run, and returns the first.
    #[cold]
    fn carve(thread: &Thread, class: usize) -> *mut u8 {
        let (len, size) = (if RUN > EACH_BLOCK { RUN } else { LABELS }, class * STEP);
        let mut run = thread.unused[class].get();
        if run.addr().is_multiple_of(CHUNK) {
            run = thread.next_chunk().wrapping_add(LABELS);
        }
        let len = len.min(CHUNK - run.addr() % CHUNK);
        thread.unused[class].set(run.wrapping_add(len));
        // SAFETY: the blocks and the label lie in the chunk, and nobody has used them.
        unsafe {
            if RUN > EACH_BLOCK {
                Self::label(run, class).write(thread.tag.get());
            }
            (0..len / size).rev().fold(null_mut(), |next, index| {
                run.add(index * size).cast::<*mut u8>().write(next);
                run.add(index * size)
            })
        }
    }
}

// SAFETY: a block is in one free list or with one user, and is as large and aligned as its class says.
unsafe impl<const RUN: usize> GlobalAlloc for Floor<RUN> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's.
        let Some(class) = class_of(layout) else { return unsafe { MiMalloc.alloc(layout) } };
        THREAD.with(|thread| {
            let tag = thread.tag.get();
            let bin = Self::bin(thread, tag, class);
            let block = if bin.get().is_null() { Self::carve(thread, class) } else { bin.get() };
            // SAFETY: a free block starts with its link, and its label lies in its chunk.
            unsafe {
                bin.set(block.cast::<*mut u8>().read());
                if RUN == EACH_BLOCK {
                    Self::label(block, class).write(tag);
                }
            }
            if RUN != NO_TAGS {
                count(&thread.accounts[usize::from(tag) % TAG_COUNT].allocated, layout);
            }
            block
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class_of(layout) else {
            // SAFETY: a block without a class came from mimalloc.
            return unsafe { MiMalloc.dealloc(block, layout) };
        };
        THREAD.with(|thread| {
            // SAFETY: the label was written before the block was handed out.
            let tag = if RUN == NO_TAGS { 0 } else { unsafe { Self::label(block, class).read() } };
            if RUN != NO_TAGS {
                count(&thread.accounts[usize::from(tag) % TAG_COUNT].freed, layout);
            }
            // SAFETY: the caller has given the block up.
            unsafe { block.cast::<*mut u8>().write(Self::bin(thread, tag, class).replace(block)) };
        });
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's, and a new block is that long.
        unsafe {
            if class_of(layout).is_none() {
                return MiMalloc.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            block.write_bytes(0, layout.size());
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the size, and the copy is within both blocks.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, layout.align());
            match (class_of(layout), class_of(new)) {
                (None, None) => return MiMalloc.realloc(block, layout, size),
                (old, new) if old == new => return block,
                _ => {}
            }
            let moved = self.alloc(new);
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.dealloc(block, layout);
            moved
        }
    }
}

impl<const RUN: usize> Tags for Floor<RUN> {
    #[inline]
    fn scope<R>(&mut self, turn: usize, work: impl FnOnce() -> R) -> R {
        let previous = THREAD.with(|thread| thread.tag.replace((turn % TAG_COUNT) as u8));
        let result = work();
        THREAD.with(|thread| thread.tag.set(previous));
        result
    }
}

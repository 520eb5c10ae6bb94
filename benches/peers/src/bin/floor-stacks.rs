//! The workloads on a floor that keeps free blocks as nmt does, in a stack of addresses for each size.
//! It counts nothing, and its stacks are so large that the workloads seldom find one full.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

use peers::{CLASSES, Floor, NO_TAGS, class_of};

/// It is no power of two, so that the stacks do not compete for the same sets of the cache.
const SLOTS: usize = 2_056;
const BELOW: Floor<NO_TAGS> = Floor {};

thread_local! {
    static TOPS: [Cell<usize>; CLASSES] = const { [const { Cell::new(0) }; CLASSES] };
    static STACKS: [[Cell<*mut u8>; SLOTS]; CLASSES] =
        const { [const { [const { Cell::new(null_mut()) }; SLOTS] }; CLASSES] };
}

struct Stacks;

// SAFETY: a stack has only blocks of its class that the floor has handed out and the program has freed.
unsafe impl GlobalAlloc for Stacks {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let pop = |class: usize| {
            let top = TOPS.with(|tops| tops[class].get()).wrapping_sub(1);
            let block = STACKS.with(|stacks| stacks[class].get(top).map(Cell::get))?;
            TOPS.with(|tops| tops[class].set(top));
            Some(block)
        };
        // SAFETY: the layout is the caller's.
        class_of(layout).and_then(pop).unwrap_or_else(|| unsafe { BELOW.alloc(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let push = |class: usize| {
            let top = TOPS.with(|tops| tops[class].get());
            STACKS.with(|stacks| stacks[class].get(top).map(|slot| slot.set(block)))?;
            TOPS.with(|tops| tops[class].set(top + 1));
            Some(())
        };
        // SAFETY: every block came from the floor, with this layout.
        class_of(layout).and_then(push).unwrap_or_else(|| unsafe { BELOW.dealloc(block, layout) });
    }
}

#[global_allocator]
static ALLOC: Stacks = Stacks;

fn main() -> std::process::ExitCode {
    workloads::main::<workloads::NoTags>()
}

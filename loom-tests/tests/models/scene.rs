//! What the models have in common.

use nmt_loom::model::internals::flush;
use nmt_loom::model::{Thread, touch};
use nmt_loom::vm::RangeInfo;
use nmt_loom::{Nmt, Tag, trim};
use std::alloc::{GlobalAlloc, Layout};

/// A size of which an untagged span holds four blocks.
pub const QUARTER: usize = 16 << 10;
/// A size of which an untagged span holds four blocks, each of whole pages that can be purged.
pub const WIDE: usize = 128 << 10;
/// A size that gets a mapping of its own.
pub const HUGE: usize = 33 << 20;
/// The atomics of the bins and the directory, which a sweep goes through.
pub const SWEEP: usize = 768;

/// A block that checks that it is its holder's alone: loom is told of each use, and the block holds
/// its own address.
pub struct Block {
    pub address: usize,
    layout: Layout,
}

impl Block {
    pub fn new(size: usize) -> Block {
        Block::try_new(size).expect("the allocation succeeds")
    }

    pub fn try_new(size: usize) -> Option<Block> {
        let layout = Layout::from_size_align(size, 8).unwrap();
        // SAFETY: no model asks for zero bytes.
        Block::adopt(unsafe { Nmt::new().alloc(layout) }, layout)
    }

    pub fn many<const N: usize>(size: usize) -> [Block; N] {
        std::array::from_fn(|_| Block::new(size))
    }

    pub fn resize(self, size: usize) -> Block {
        let layout = Layout::from_size_align(size, 8).unwrap();
        // SAFETY: the block is nmt's, and is given up.
        let pointer = unsafe { Nmt::new().realloc(self.last_use(), self.layout, size) };
        Block::adopt(pointer, layout).expect("the reallocation succeeds")
    }

    pub fn free(self) {
        // SAFETY: the block is nmt's, and is given up.
        unsafe { Nmt::new().dealloc(self.last_use(), self.layout) };
    }

    fn adopt(pointer: *mut u8, layout: Layout) -> Option<Block> {
        let address = Some(pointer.expose_provenance()).filter(|address| *address != 0)?;
        touch(address);
        // SAFETY: the block is ours, aligned, and at least a word long.
        unsafe { pointer.cast::<usize>().write(address) };
        Some(Block { address, layout })
    }

    fn last_use(&self) -> *mut u8 {
        let pointer = std::ptr::with_exposed_provenance_mut::<usize>(self.address);
        touch(self.address);
        // SAFETY: as in `adopt`.
        assert_eq!(unsafe { pointer.read() }, self.address, "a block in use was overwritten");
        pointer.cast()
    }
}

pub fn tag(name: &str) -> Tag {
    Tag::named(name).unwrap()
}

pub fn untagged() -> Tag {
    Tag::current()
}

/// Threads that each have a heap and an account for the lasting `tag`, and no bins.
pub fn threads_with_heaps<const N: usize>(tag: &Tag) -> [Thread; N] {
    std::array::from_fn(|_| {
        let thread = Thread::start();
        thread.run(|| drop(tag.enter()));
        thread
    })
}

/// Frees `blocks`, and gives them back to their spans.
pub fn give_back(blocks: impl IntoIterator<Item = Block>) {
    blocks.into_iter().for_each(Block::free);
    flush();
}

/// How many slices the untagged spans have.
pub fn slices() -> u64 {
    untagged().usage().reserved_bytes / (4 * QUARTER as u64)
}

/// The live bytes and blocks of `tag`.
pub fn live(tag: &Tag) -> (u64, u64) {
    let usage = tag.usage();
    (usage.live_bytes, usage.live_blocks)
}

/// Checks that the pages of `block` are recorded as committed.
pub fn assert_committed(block: &Block) {
    let (start, end) = (block.address, block.address + block.layout.size());
    let ranges = nmt_loom::vm::ranges();
    let overlaps = |it: &&RangeInfo| it.start < end && start < it.start + it.len;
    assert!(ranges.iter().filter(overlaps).all(|it| it.committed), "a block in use is uncommitted");
}

/// Frees `blocks`, and checks that no two were the same and that nothing is left of the heap.
pub fn assert_heap_empties(blocks: impl IntoIterator<Item = Block>, threads: &[Thread]) {
    let blocks: Vec<Block> = blocks.into_iter().collect();
    let mut addresses: Vec<usize> = blocks.iter().map(|block| block.address).collect();
    addresses.sort_unstable();
    assert!(addresses.windows(2).all(|pair| pair[0] != pair[1]), "a block was handed out twice");
    blocks.into_iter().for_each(Block::free);
    threads.iter().for_each(|thread| thread.run(trim));
    trim();
    let report = nmt_loom::report();
    assert_eq!((report.total().live_bytes, report.total().live_blocks), (0, 0));
    assert_eq!(report.tag("untagged").unwrap().reserved_bytes, 0, "a span was lost");
    assert_eq!(report.tag("untagged").unwrap().committed_bytes, 0, "lent pages were miscounted");
    assert_eq!(report.tag("nmt/heap").unwrap().reserved_bytes, 0, "an arena is still in use");
}

//! The loops whose instructions are counted.
//!
//! They are compiled once, apart from the allocator, so they call it as a program's libraries do.

pub mod guarded;

use std::hint::black_box;
use std::mem::MaybeUninit;

use nmt::Tag;

type Block = Box<[MaybeUninit<u8>]>;

/// Allocates and frees one 64-byte block, `times` times.
#[inline(never)]
pub fn single(times: usize) {
    for _ in 0..times {
        let block = Box::<[u8; 64]>::new_uninit();
        black_box(block.as_ptr());
    }
}

/// Allocates `times` blocks of 16 to 128 bytes, and frees them 1,000 at a time, oldest first.
#[inline(never)]
pub fn batch(times: usize) {
    const BATCH: usize = 1_000;
    let mut blocks = Vec::<Block>::with_capacity(BATCH);
    for _ in 0..times / BATCH {
        blocks.extend((0..BATCH).map(|index| Box::new_uninit_slice(16 + index % 8 * 16)));
        black_box(&mut blocks).clear();
    }
}

/// Enters and leaves a tag `times` times, taking turns between two.
#[inline(never)]
pub fn tag_switch(times: usize) {
    static TAGS: [Tag; 2] = [Tag::new("counts/even"), Tag::new("counts/odd")];
    for turn in 0..times {
        TAGS[turn % 2].scope(|| black_box(()));
    }
}

/// Runs a loop before the counting starts, so that first-use costs stay out. Returns `times`.
pub fn warmed(work: fn(usize), times: usize) -> usize {
    work(times);
    times
}

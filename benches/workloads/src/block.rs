//! Blocks and their sizes.

use std::hint::black_box;
use std::mem::MaybeUninit;

use fastrand::Rng;

/// The stride at which blocks are touched: the smallest page size in use.
pub const PAGE: usize = 4096;

/// One allocation. The default is empty and allocates nothing.
#[derive(Default)]
pub struct Block(Box<[MaybeUninit<u8>]>);

impl Block {
    /// Allocates `size` bytes, at least 1, and writes to each of their pages. Memory that is never
    /// touched would flatter an allocator's RSS.
    #[inline]
    pub fn new(size: usize) -> Block {
        let mut bytes = Box::new_uninit_slice(size);
        let mut offset = 0;
        while offset < size {
            bytes[offset].write(1);
            offset += PAGE;
        }
        bytes[size - 1].write(1);
        black_box(bytes.as_ptr());
        Block(bytes)
    }

    /// The size that was asked for.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// A size from 16 to 256 bytes, in steps of 8.
#[inline]
pub fn small_size(rng: &mut Rng) -> usize {
    8 * rng.usize(2..=32)
}

/// A size as programs ask for them: 80% up to 128 bytes, 18% up to 1 KiB and 2% up to 16 KiB.
#[inline]
pub fn mixed_size(rng: &mut Rng) -> usize {
    let limit = match rng.u32(..100) {
        0..80 => 128,
        80..98 => 1 << 10,
        _ => 16 << 10,
    };
    rng.usize(8..=limit)
}

/// A size from `2^min_log` to `2^max_log`, with each doubling equally likely.
pub(crate) fn spread_size(rng: &mut Rng, min_log: u32, max_log: u32) -> usize {
    let floor = 1 << rng.u32(min_log..max_log);
    rng.usize(floor..=2 * floor)
}

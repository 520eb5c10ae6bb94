//! Small blocks on one thread.

use std::hint::black_box;

use fastrand::Rng;

use crate::block::{Block, mixed_size, small_size};
use crate::tags::{Tags, rotate};

pub(crate) fn single() -> u64 {
    const SIZES: [usize; 8] = [16, 24, 32, 48, 64, 96, 128, 256];
    let sizes = black_box(SIZES);
    (0..30_000_000).map(|turn| Block::new(sizes[turn % SIZES.len()]).size() as u64).sum()
}

pub(crate) fn batch_lifo() -> u64 {
    batches(|batch| batch.drain(..).rev().for_each(drop))
}

pub(crate) fn batch_fifo() -> u64 {
    batches(Vec::clear)
}

fn batches(free: impl Fn(&mut Vec<Block>)) -> u64 {
    let mut rng = Rng::with_seed(1);
    let sizes: Vec<usize> = (0..10_000).map(|_| small_size(&mut rng)).collect();
    let mut batch = Vec::with_capacity(sizes.len());
    let mut blocks = 0;
    for _ in 0..2_000 {
        batch.extend(sizes.iter().map(|&size| Block::new(size)));
        blocks += batch.len() as u64;
        free(&mut batch);
    }
    blocks
}

pub(crate) fn random<T: Tags>() -> u64 {
    let mut pool = Pool::new(50_000, 2);
    rotate::<T>(2_000_000, || pool.replace(4))
}

pub(crate) fn barely() -> u64 {
    let lines: Vec<String> = (0..40).map(|count| "word ".repeat(count)).collect();
    black_box(lines).join("\n").len() as u64
}

/// A fixed number of slots whose blocks are replaced at random. They start empty.
pub struct Pool {
    slots: Vec<Block>,
    rng: Rng,
}

impl Pool {
    /// Makes `slots` empty slots.
    pub fn new(slots: usize, seed: u64) -> Pool {
        Pool { slots: (0..slots).map(|_| Block::default()).collect(), rng: Rng::with_seed(seed) }
    }

    /// Replaces `count` blocks with new ones of mixed sizes, and returns the bytes allocated.
    #[inline(never)]
    pub fn replace(&mut self, count: usize) -> u64 {
        let mut bytes = 0;
        for _ in 0..count {
            let slot = self.rng.usize(..self.slots.len());
            let size = mixed_size(&mut self.rng);
            self.slots[slot] = Block::new(size);
            bytes += size as u64;
        }
        bytes
    }

    /// Exchanges the first tenth of the blocks with `other`, which is as large.
    pub fn trade(&mut self, other: &mut Pool) {
        let tenth = self.slots.len() / 10;
        self.slots[..tenth].swap_with_slice(&mut other.slots[..tenth]);
    }
}

/// Appends `count` small blocks to `blocks`, and returns the bytes allocated.
#[inline(never)]
pub fn push_small(blocks: &mut Vec<Block>, count: usize, rng: &mut Rng) -> u64 {
    let mut bytes = 0;
    for _ in 0..count {
        let size = small_size(rng);
        blocks.push(Block::new(size));
        bytes += size as u64;
    }
    bytes
}

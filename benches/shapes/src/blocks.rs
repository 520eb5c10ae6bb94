//! Filling the heap with blocks, and thinning them out.

use std::hint::black_box;

use fastrand::Rng;
use workloads::block::Block;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// The least and the most bytes in a block. All sizes in between are equally likely.
#[derive(Clone, Copy)]
pub struct Sizes(pub usize, pub usize);

impl Sizes {
    pub const SMALL: Sizes = Sizes(16, 256);

    pub const fn exactly(size: usize) -> Sizes {
        Sizes(size, size)
    }

    pub fn pick(self, rng: &mut Rng) -> usize {
        rng.usize(self.0..=self.1)
    }

    /// The size that lies a `share` of the way from the least to the most, on a logarithmic scale.
    pub fn at(self, share: f64) -> usize {
        (self.0 as f64 * (self.1 as f64 / self.0 as f64).powf(share)) as usize
    }

    /// How many blocks make `bytes`, on average.
    pub fn count_in(self, bytes: usize) -> usize {
        bytes.div_ceil(self.0.midpoint(self.1))
    }

    /// Blocks that make about `bytes`, with every page written.
    pub fn fill(self, bytes: usize, rng: &mut Rng) -> Vec<Block> {
        (0..self.count_in(bytes)).map(|_| Block::new(self.pick(rng))).collect()
    }
}

/// The order in which blocks are freed.
#[derive(Clone, Copy)]
pub enum Order {
    Oldest,
    Newest,
    Random,
}

impl Order {
    pub fn arrange<T>(self, blocks: &mut [T], rng: &mut Rng) {
        match self {
            Order::Oldest => {}
            Order::Newest => blocks.reverse(),
            Order::Random => rng.shuffle(blocks),
        }
    }
}

/// Frees all but one block in `one_in`, and the list that held them.
pub fn thin(blocks: Vec<Block>, one_in: usize) -> Vec<Block> {
    // Collecting would reuse the old list, which is far larger than the survivors need.
    let mut survivors = Vec::with_capacity(blocks.len().div_ceil(one_in));
    survivors.extend(blocks.into_iter().step_by(one_in));
    survivors
}

/// A block of which nothing is written.
pub fn untouched(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// Every run makes the same choices.
pub fn seeded() -> Rng {
    Rng::with_seed(1)
}

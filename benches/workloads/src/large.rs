//! Large blocks, where page faults and copies matter more than the fast path.

use std::hint::black_box;

use fastrand::Rng;

use crate::block::{PAGE, spread_size};

pub fn vec_growth() -> u64 {
    let grow = |_| {
        let mut numbers = Vec::new();
        for number in 0..40_000_000_u64 {
            numbers.push(number);
        }
        black_box(numbers).len() as u64
    };
    (0..2).map(grow).sum()
}

pub fn buffers() -> u64 {
    let mut rng = Rng::with_seed(3);
    let mut live = vec![Vec::new(); 24];
    let mut bytes = 0;
    for _ in 0..900 {
        let size = spread_size(&mut rng, 15, 24);
        let slot = rng.usize(..live.len());
        live[slot] = black_box(vec![0xa5_u8; size]);
        bytes += size as u64;
    }
    bytes
}

/// Every other block is used throughout, as a matrix is, and the rest only in their first eighth,
/// as a buffer sized for the worst case is. The first kind rewards reuse, the second fresh pages.
pub fn zeroed() -> u64 {
    let mut rng = Rng::with_seed(4);
    let mut live = vec![Vec::new(); 4];
    let mut total = 0;
    for turn in 0..140 {
        let size = spread_size(&mut rng, 20, 26);
        let used = if turn % 2 == 0 { size } else { size / 8 };
        let mut block = black_box(vec![0_u8; size]);
        for page in block[..used].chunks_exact_mut(PAGE) {
            page[0] = 1;
            total += u64::from(black_box(&*page)[0] + page[PAGE - 1]);
        }
        let slot = rng.usize(..live.len());
        live[slot] = block;
    }
    total
}

//! A number of blocks and their bytes, which one thread raises with a single store.
//!
//! Stores are what a fast path pays most for while its blocks miss the cache. So recent blocks are
//! packed into one word, `bytes × BYTE + blocks`, and folded into plain totals long before either
//! part can overflow. Each block has a byte, so `blocks` is at most `bytes`.

use nmt_model::figures::unpack;

use crate::os::{Solo, scaled_and_one};
use crate::tracker::cells::zeroable;

const BYTE: u64 = 1 << 30;
/// From this many recent bytes on, a fold is tried. It is lower for loom, whose models allocate
/// little.
const RIPE: u64 = if cfg!(loom) { 16 << 10 } else { 16 << 20 };
/// From this many on, the thread waits for the lock that a fold needs.
const OVERRIPE: u64 = BYTE / 2;

/// How soon a counter needs [`Counter::fold`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::tracker) enum Urgency {
    Later,
    Soon,
    Now,
}

/// One thread writes it, and its figures only grow. Reallocating a huge block again and again can
/// make the bytes wrap.
#[repr(C)]
pub(in crate::tracker) struct Counter {
    recent: Solo<u64>,
    bytes: Solo<u64>,
    blocks: Solo<u64>,
}

zeroable!(Counter { recent, bytes, blocks });

impl Counter {
    pub(in crate::tracker) const fn new() -> Counter {
        Counter {
            recent: Solo::<u64>::new(0),
            bytes: Solo::<u64>::new(0),
            blocks: Solo::<u64>::new(0),
        }
    }

    /// Counts a block that is within the thread's credit.
    #[inline(always)]
    pub(in crate::tracker) fn count(&self, size: usize) {
        let block = scaled_and_one::<{ BYTE as i32 }>(size as u64);
        // Pairs with `read`, so that whoever sees a free sees the allocation before it.
        self.recent.release(self.recent.get().wrapping_add(block));
    }

    /// Counts any amount.
    #[inline]
    pub(in crate::tracker) fn add(&self, bytes: u64, blocks: u64) {
        // These pair with the loads in `read`, as the store in `count` does.
        self.bytes.release(self.bytes.get().wrapping_add(bytes));
        self.blocks.release(self.blocks.get() + blocks);
    }

    /// The bytes. The result is wrong if another thread folds the counter meanwhile.
    #[inline]
    pub(in crate::tracker) fn bytes(&self) -> u64 {
        self.bytes.get().wrapping_add(self.recent.get() / BYTE)
    }

    /// The bytes and the blocks. Any thread but the writer must hold the tag's stripe, which keeps
    /// folds out.
    pub(in crate::tracker) fn read(&self) -> (u64, u64) {
        // These pair with the stores in `count` and `add`.
        let recent = self.recent.acquire();
        unpack(recent, BYTE, (self.bytes.acquire(), self.blocks.acquire()))
    }

    #[inline]
    pub(in crate::tracker) fn urgency(&self) -> Urgency {
        match self.recent.get() / BYTE {
            ..RIPE => Urgency::Later,
            RIPE..OVERRIPE => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    /// Moves the recent blocks to the totals. `LockedNode` calls it.
    pub(super) fn fold(&self) {
        let (bytes, blocks) = self.read();
        self.clear();
        self.add(bytes, blocks);
    }

    /// Makes it as new. `LockedNode` calls it.
    pub(super) fn clear(&self) {
        [&self.recent, &self.bytes, &self.blocks].iter().for_each(|word| word.set(0));
    }
}

crate::tracker::cells::layout! {
    .with(Key::CounterRecent, offset_of!(Counter, recent))
    .with(Key::CounterBytes, offset_of!(Counter, bytes))
    .with(Key::CounterBlocks, offset_of!(Counter, blocks))
    .with(Key::CounterByte, BYTE as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_wrap_and_folding_changes_no_figure() {
        let counter = Counter::new();
        counter.add(u64::MAX - 2, 1);
        counter.count(10);
        assert_eq!((counter.bytes(), counter.read()), (7, (7, 2)));
        counter.fold();
        assert_eq!((counter.bytes(), counter.read()), (7, (7, 2)));
    }
}

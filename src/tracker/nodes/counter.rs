//! A number of blocks and their bytes, which one thread raises with a single store.
//!
//! Stores are what a fast path pays most for while its blocks miss the cache. So recent blocks are
//! packed into one word, `bytes × BYTE + blocks`, and folded into plain totals long before either
//! part can overflow. Each block has a byte, so `blocks` is at most `bytes`.

use crate::os::{Solo, add_scaled_and_one, light_barrier};
use crate::tracker::cells::zeroable;

const BYTE: u64 = 1 << 30;
/// From this many recent bytes on they should be folded. Models get there with one credit.
const RIPE: u64 = if cfg!(loom) { 16 << 10 } else { 16 << 20 };
/// From here on they must be.
const OVERRIPE: u64 = BYTE / 2;

/// A counter's bytes and blocks, from its totals and a recent word to which a byte adds `byte`.
#[inline]
pub(crate) fn unpack(recent: u64, byte: u64, (bytes, blocks): (u64, u64)) -> (u64, u64) {
    (bytes.wrapping_add(recent / byte), blocks.wrapping_add(recent % byte))
}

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
    /// The most that `recent` may become. Any thread may set it to zero.
    pub limit: Solo<u64>,
    /// What `recent` is about to become. It is the greater only during a [`Turn`].
    intent: Solo<u64>,
    bytes: Solo<u64>,
    blocks: Solo<u64>,
}

zeroable!(Counter { recent, limit, intent, bytes, blocks });

impl Counter {
    /// Zero, and without credit.
    pub(in crate::tracker) const fn new() -> Counter {
        Counter {
            recent: Solo::<u64>::new(0),
            limit: Solo::<u64>::new(0),
            intent: Solo::<u64>::new(0),
            bytes: Solo::<u64>::new(0),
            blocks: Solo::<u64>::new(0),
        }
    }

    /// Whether a block of `size` bytes, which may be any, is within the credit.
    #[inline(always)]
    pub(in crate::tracker) fn has_credit_for(&self, size: usize) -> bool {
        self.recent.get() / BYTE + (size as u64) < self.limit.get().div_ceil(BYTE)
    }

    /// What `recent` is with one more block of a size class.
    #[inline(always)]
    fn with_block(&self, size: usize) -> u64 {
        add_scaled_and_one::<{ BYTE as i32 }>(self.recent.get(), size as u64)
    }

    /// Announces a turn for a block of a size class. It must be cancelled at once unless its `recent`
    /// is then found to be at most `limit`.
    #[inline(always)]
    pub(in crate::tracker) fn propose(&self, size: usize) -> Turn<'_> {
        let recent = self.with_block(size);
        self.intent.set(recent);
        // Pairs with the heavy barrier between `revoke` and `is_at_rest`: either that thread sees the
        // intent, or this one sees that the credit is gone.
        light_barrier();
        Turn { counter: self, recent }
    }

    /// Whether there is no credit, and no turn is under way.
    pub(in crate::tracker) fn is_at_rest(&self) -> bool {
        // These pair with the stores that end a turn, so that all it did comes before.
        self.limit.get() == 0 && self.intent.acquire() <= self.recent.acquire()
    }

    /// Counts a block for which `has_credit_for` held.
    #[inline(always)]
    pub(in crate::tracker) fn count(&self, size: usize) {
        Turn { counter: self, recent: self.with_block(size) }.commit();
    }

    /// Counts any amount. The caller then grants the credit anew.
    #[inline]
    pub(in crate::tracker) fn add(&self, bytes: u64, blocks: u64) {
        // These pair with the loads in `read`, as the store in `Turn::commit` does.
        self.bytes.release(self.bytes.get().wrapping_add(bytes));
        self.blocks.release(self.blocks.get() + blocks);
    }

    /// The bytes, as the writer sees them.
    #[inline]
    pub(in crate::tracker) fn bytes(&self) -> u64 {
        self.bytes.get().wrapping_add(self.recent.get() / BYTE)
    }

    /// The bytes and the blocks. They agree for the writer, and under the tag's stripe.
    pub(in crate::tracker) fn read(&self) -> (u64, u64) {
        // These pair with the stores in `Turn::commit` and `add`.
        let recent = self.recent.acquire();
        unpack(recent, BYTE, (self.bytes.acquire(), self.blocks.acquire()))
    }

    /// Sets the credit, which is at most a shard's `MAX_LAG`.
    #[inline]
    pub(in crate::tracker) fn grant(&self, credit: u64) {
        self.limit.set(self.limit_for(credit));
    }

    /// Lowers the credit to at most `credit`.
    #[inline]
    pub(in crate::tracker) fn cap(&self, credit: u64) {
        let limit = self.limit_for(credit);
        if limit < self.limit.get() {
            self.limit.set(limit);
        }
    }

    #[inline]
    fn limit_for(&self, credit: u64) -> u64 {
        (self.recent.get() + credit * BYTE) | (BYTE - 1)
    }

    /// Takes the credit away, from any thread.
    pub(in crate::tracker) fn revoke(&self) {
        self.limit.set(0);
    }

    #[inline]
    pub(in crate::tracker) fn urgency(&self) -> Urgency {
        match self.recent.get() / BYTE {
            ..RIPE => Urgency::Later,
            RIPE..OVERRIPE => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    /// Moves the recent blocks to the totals, and takes the credit away. `LockedNode` calls it.
    pub(super) fn fold(&self) {
        let (bytes, blocks) = self.read();
        self.clear();
        self.add(bytes, blocks);
    }

    /// Makes it as new. `LockedNode` calls it.
    pub(super) fn clear(&self) {
        let words = [&self.intent, &self.recent, &self.limit, &self.bytes, &self.blocks];
        // These pair with `is_at_rest`, in place of the stores that they overwrite.
        words.iter().for_each(|word| word.release(0));
    }
}

/// The counting of one block, which is within the credit and not yet done.
///
/// A thread that revokes the credit can tell whether one is under way. So the heap does its work on
/// free lists during a turn, and other threads may take those lists from a thread that has none.
#[must_use = "a turn that never ends keeps its heap from being trimmed"]
pub(crate) struct Turn<'a> {
    counter: &'a Counter,
    pub(in crate::tracker) recent: u64,
}

impl Turn<'_> {
    #[inline(always)]
    pub(crate) fn commit(self) {
        // Pairs with `read`, so that whoever sees a free sees the allocation before it, and with
        // `is_at_rest`.
        self.counter.recent.release(self.recent);
    }

    #[inline(always)]
    pub(crate) fn cancel(self) {
        // Pairs with `is_at_rest`.
        self.counter.intent.release(0);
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
    fn the_credit_is_exact_to_the_byte() {
        let counter = Counter::new();
        let admits = |size| {
            let fits = counter.with_block(size) <= counter.limit.get();
            assert_eq!(counter.has_credit_for(size), fits);
            fits
        };
        assert!(!admits(1));
        counter.grant(100);
        [1, 39].into_iter().for_each(|size| counter.count(size));
        assert!(admits(60) && !admits(61) && !counter.has_credit_for(isize::MAX as usize));
        counter.cap(10);
        assert!(admits(10) && !admits(11));
        assert_eq!(counter.read(), (40, 2));
    }

    #[test]
    fn a_turn_shows_until_it_ends_even_without_credit() {
        let counter = Counter::new();
        for end in [Turn::commit, Turn::cancel] {
            counter.grant(100);
            assert!(!counter.is_at_rest());
            let turn = counter.propose(1);
            counter.revoke();
            assert!(!counter.is_at_rest());
            end(turn);
            assert!(counter.is_at_rest());
        }
    }

    #[test]
    fn bytes_wrap_and_folding_changes_no_figure() {
        let counter = Counter::new();
        counter.add(u64::MAX - 2, 1);
        counter.grant(10);
        counter.count(10);
        assert_eq!((counter.bytes(), counter.read()), (7, (7, 2)));
        counter.fold();
        assert_eq!((counter.bytes(), counter.read()), (7, (7, 2)));
    }
}

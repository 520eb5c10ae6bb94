//! The part of a shard that its tag lists, and that a census reads.

use nmt_model::figures::{Counts, Side};

use super::counter::Counter;
use crate::os::Solo;
use crate::tracker::cells::{Listed, Neighbours, zeroable};

/// Only the thread that holds the shard writes the counts.
#[repr(C)]
pub(in crate::tracker) struct ShardCounts {
    /// What the heap's fast path needs in order to allocate for the tag. Any thread may close the
    /// gate by writing zero, and the next allocation then asks the budgets and the profiler.
    pub gate: Solo<usize>,
    /// Net bytes of the arenas that count for the tag.
    pub lent: Solo<u64>,
    /// The tag's id, or that of no tag while the shard is detached.
    pub tag: Solo<u32>,
    /// Under the tag's stripe: the node's `parity` when the shard was attached or last visited.
    pub(super) parity: Solo<u8>,
    pub allocated: Counter,
    pub freed: Counter,
    /// Under the tag's stripe: the tag's other shards.
    neighbours: Neighbours<ShardCounts>,
}

zeroable!(ShardCounts { gate, allocated, lent, tag, parity, freed, neighbours });

impl ShardCounts {
    pub(in crate::tracker) const fn new() -> ShardCounts {
        ShardCounts {
            gate: Solo::<usize>::new(0),
            allocated: Counter::new(),
            lent: Solo::<u64>::new(0),
            tag: Solo::<u32>::new(0),
            parity: Solo::<u8>::new(0),
            freed: Counter::new(),
            neighbours: Neighbours::new(),
        }
    }

    pub(super) fn read(&self, side: Side) -> Counts {
        match side {
            Side::Freed => {
                let (freed_bytes, frees) = self.freed.read();
                Counts { freed_bytes, frees, ..Counts::ZERO }
            }
            Side::Held => {
                let (allocated_bytes, allocations) = self.allocated.read();
                Counts { allocated_bytes, allocations, lent: self.lent.get(), ..Counts::ZERO }
            }
        }
    }
}

impl Listed for ShardCounts {
    fn neighbours(&self) -> &Neighbours<ShardCounts> {
        &self.neighbours
    }
}

crate::tracker::cells::layout! {
    .with(Key::ShardSize, size_of::<ShardCounts>())
    .with(Key::ShardNext, offset_of!(ShardCounts, neighbours) + Neighbours::<ShardCounts>::NEXT_OFFSET)
    .with(Key::ShardTag, offset_of!(ShardCounts, tag))
    .with(Key::ShardLent, offset_of!(ShardCounts, lent))
    .with(Key::ShardAllocated, offset_of!(ShardCounts, allocated))
    .with(Key::ShardFreed, offset_of!(ShardCounts, freed))
}

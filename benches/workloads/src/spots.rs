//! Patterns in which nmt has been seen to lose. They are reported apart from the race.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Instant;

use fastrand::Rng;

use crate::block::Block;
use crate::tags::Tags;
use crate::threads::in_parallel;

pub fn one_size() -> u64 {
    let mut batch = Vec::with_capacity(1_000);
    let mut bytes = 0;
    for size in black_box([16, 48, 64, 128, 256]) {
        for _ in 0..6_000 {
            batch.extend((0..1_000).map(|_| Block::new(size)));
            bytes += (batch.len() * size) as u64;
            batch.clear();
        }
    }
    bytes
}

pub fn two_tables() -> u64 {
    in_parallel(0..2, |seed| Table::new(10_000, seed).replace(6_000_000))
}

pub fn tagged_table<T: Tags>() -> u64 {
    let (mut table, mut tags) = (Table::new(20_000, 0), T::default());
    (0..800_000).map(|turn| tags.scope(turn % 12, || table.replace(8))).sum()
}

/// Times `work` on a table that it has churned for ten seconds, so that decay is under way.
pub fn aged(work: fn(&mut Table, usize) -> u64) -> u64 {
    let (mut table, start) = (Table::new(20_000, 0), Instant::now());
    while start.elapsed().as_secs() < 10 {
        work(&mut table, 100_000);
    }
    // Allocators get through different amounts of churn, and must still agree on the checksum.
    table.rng.seed(1);
    harness::restart_clock();
    work(&mut table, 20_000_000)
}

/// Each lane's table is filled by this thread, and then passes from one short thread to the next.
pub fn heirs() -> u64 {
    let mut tables = [0, 1].map(|seed| Table::new(20_000, seed));
    let generation = |_| in_parallel(tables.iter_mut(), |table| table.replace(10_000));
    (0..200).map(generation).sum()
}

/// Blocks of 8 bytes to 1 KiB, every size as likely as any other.
pub struct Table {
    pub slots: Vec<Block>,
    rng: Rng,
}

impl Table {
    pub fn new(slots: usize, seed: u64) -> Table {
        let mut rng = Rng::with_seed(seed);
        Table { slots: (0..slots).map(|_| Block::new(rng.usize(8..=1024))).collect(), rng }
    }

    #[inline(never)]
    pub fn replace(&mut self, count: usize) -> u64 {
        // A copy on the stack, since two threads' tables may share a cache line.
        let mut rng = self.rng.fork();
        let mut bytes = 0;
        for _ in 0..count {
            let (slot, size) = (rng.usize(..self.slots.len()), rng.usize(8..=1024));
            self.slots[slot] = Block::new(size);
            bytes += size as u64;
        }
        bytes
    }

    /// Frees the block of a random slot, or fills the slot if it is empty, as half of them come to be.
    pub fn toggle(&mut self, count: usize) -> u64 {
        let mut rng = self.rng.fork();
        let mut sizes = 0;
        for _ in 0..count {
            let (slot, size) = (rng.usize(..self.slots.len()), rng.usize(8..=1024));
            let block = &mut self.slots[slot];
            *block = if block.size() == 0 { Block::new(size) } else { Block::default() };
            sizes += size as u64;
        }
        sizes
    }
}

pub fn btree() -> u64 {
    let mut rng = Rng::with_seed(10);
    let mut map = BTreeMap::<String, Vec<u32>>::new();
    for _ in 0..500_000 {
        let key = format!("user/{}/events", rng.u32(..150_000));
        if rng.u32(..4) == 0 {
            map.remove(&key);
        } else {
            map.insert(key, (0..rng.u32(1..100)).collect());
        }
    }
    map.iter().map(|(key, events)| (key.len() + events.len()) as u64).sum()
}

pub fn two_vecs() -> u64 {
    let mut vecs = [Vec::new(), Vec::new()];
    for number in 0..6_000_000_u64 {
        for vec in &mut vecs {
            vec.reserve_exact(1);
            vec.push(number);
        }
    }
    black_box(vecs).iter().flatten().sum()
}

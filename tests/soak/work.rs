//! What the soak's threads do, and the model that the figures must match.

use crate::block::Block;
use crate::sums;
use fastrand::Rng;
use nmt::events::{self, Filter};
use nmt::vm::{self, Region};
use nmt::{Budget, Report, Tag};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const TAGS: usize = 48;
const SLOTS: usize = 8192;
const HARD_LIMIT: usize = 1 << 20;

/// A lasting tag, and what was allocated under it and its transient children.
struct Owner {
    tag: Tag,
    allocations: AtomicU64,
    allocated_bytes: AtomicU64,
}

impl Owner {
    fn count(&self, block: &Block) {
        self.allocations.fetch_add(1, Relaxed);
        self.allocated_bytes.fetch_add(block.size() as u64, Relaxed);
    }

    /// A block under `tag`, which is this owner's or a child of it.
    fn allocate(&self, tag: &Tag, size: usize, rng: &mut Rng) -> Block {
        let align = 1 << if rng.u8(..) == 0 { rng.u8(..22) } else { rng.u8(..5) };
        let block = tag.scope(|| Block::new(size, align, rng.u8(..4) == 0, rng.u8(..))).unwrap();
        self.count(&block);
        block
    }
}

/// Mostly small, and now and then large enough for a mapping of its own.
fn any_size(rng: &mut Rng) -> usize {
    let log = match rng.u32(..20_000) {
        0 => 27,
        1..20 => 22,
        20..600 => rng.u8(13..19),
        _ => rng.u8(3..13),
    };
    rng.usize(1..=1 << log)
}

/// Blocks pass between threads through the slots, each with the index of its owner.
pub struct World {
    owners: Vec<Owner>,
    slots: Vec<Mutex<Option<(usize, Block)>>>,
}

impl World {
    pub fn new() -> World {
        let owner = |index| {
            let tag = Tag::named(&format!("soak/{}/{index}", index % 5)).unwrap();
            if index % 3 == 0 {
                tag.set_budget(Budget::unlimited().soft(256 << 10).fatal(16 << 30));
            }
            Owner { tag, allocations: 0.into(), allocated_bytes: 0.into() }
        };
        let slots = (0..SLOTS).map(|_| Mutex::new(None)).collect();
        World { owners: (0..TAGS).map(owner).collect(), slots }
    }

    pub fn run(&self, steps: usize, rng: &mut Rng) {
        for _ in 0..steps {
            // A few tags are busy, and most are cold.
            let index = if rng.bool() { rng.usize(..3) } else { rng.usize(..TAGS) };
            let owner = &self.owners[index];
            match rng.u32(..10_000) {
                0..2 => nmt::trim(),
                2..4 => self.subscribe(rng),
                4..8 => std::thread::scope(|scope| {
                    scope.spawn(|| self.run(200, rng)).join().unwrap();
                }),
                8..16 => sums::check(&nmt::report()),
                16..60 => self.use_region(owner, rng),
                60..100 => exhaust_budget(owner, rng),
                100..160 => burst(owner, rng),
                160..600 => self.serve_request(index, rng),
                600..2500 => self.resize(rng),
                2500..3500 => self.put(None, rng),
                _ => self.put(Some((index, owner.allocate(&owner.tag, any_size(rng), rng))), rng),
            }
        }
    }

    /// Frees what was in the slot, which is most likely another thread's.
    fn put(&self, entry: Option<(usize, Block)>, rng: &mut Rng) {
        let old = std::mem::replace(&mut *self.slots[rng.usize(..SLOTS)].lock().unwrap(), entry);
        drop(old);
    }

    fn resize(&self, rng: &mut Rng) {
        if let Some((index, block)) = &mut *self.slots[rng.usize(..SLOTS)].lock().unwrap() {
            let near = rng.usize(block.size() / 2..=(block.size() * 3 / 2).min(1 << 28));
            assert!(block.resize(if rng.bool() { near } else { any_size(rng) }));
            self.owners[*index].count(block);
        }
    }

    /// Some blocks outlive their transient tag, and some requests hand them to another owner.
    fn serve_request(&self, index: usize, rng: &mut Rng) {
        let owner = &self.owners[index];
        let request = owner.tag.transient("request").unwrap();
        let stage = request.child("stage").unwrap();
        let charge = request.charge(rng.u64(..1 << 20));
        let heir = if rng.bool() { index } else { rng.usize(..TAGS) };
        let mut survivors = Vec::new();
        for tag in [&request, &stage, &request, &stage] {
            let block = owner.allocate(tag, any_size(rng), rng);
            if rng.u8(..4) == 0 {
                survivors.push(block);
            }
        }
        if heir != index {
            let heir = &self.owners[heir].tag;
            let entry = if rng.bool() { heir.transient("entry").unwrap() } else { heir.clone() };
            request.close_into(&entry).unwrap();
            // A reallocation counts for the heir only once the tag has closed, and the model could
            // not tell which side of the close it fell on.
            drop((charge, stage));
        }
        // Without an heir the tag is still open, so other threads' frees and reallocs race with
        // its close.
        for block in survivors {
            self.put(Some((heir, block)), rng);
        }
    }

    fn use_region(&self, owner: &Owner, rng: &mut Rng) {
        let (page, pages) = (vm::page_size(), rng.usize(1..64));
        let mut region = Region::reserve(pages * page, &owner.tag).unwrap();
        let start = region.as_ptr().addr();
        for _ in 0..3 {
            let range = rng.usize(..pages) * page..pages * page;
            region.commit(range.clone()).unwrap();
            // SAFETY: the page is committed.
            assert_eq!(unsafe { region.as_ptr().add(range.start).replace(7) }, 0);
            let heir = &self.owners[rng.usize(..TAGS)].tag;
            region.retag(range.clone(), heir).unwrap();
            assert_eq!(vm::lookup(start + range.start).unwrap().tag, *heir);
            nmt::code::add(start + range.start, 16, "stub", nmt::code::Kind::Stub).unwrap();
            region.uncommit(range).unwrap();
        }
    }

    fn subscribe(&self, rng: &mut Rng) {
        let mut kept = Vec::new();
        let keep = move |event: &events::Event| kept.push(event.clone());
        let subscription = events::subscribe(Filter::all().with_existing(), keep).unwrap();
        self.run(100, rng);
        subscription.flush();
    }

    pub fn empty(&self) {
        self.slots.iter().for_each(|slot| *slot.lock().unwrap() = None);
    }

    pub fn allocations(&self) -> u64 {
        self.owners.iter().map(|owner| owner.allocations.load(Relaxed)).sum()
    }

    /// The report was taken while no thread ran.
    pub fn check(&self, report: &Report) {
        let mut live = [(0, 0); TAGS];
        for slot in &self.slots {
            if let Some((index, block)) = &*slot.lock().unwrap() {
                live[*index] = (live[*index].0 + 1, live[*index].1 + block.size() as u64);
            }
        }
        for (owner, live) in self.owners.iter().zip(live) {
            let (name, usage) = (owner.tag.name(), report.tag(owner.tag.name()).unwrap());
            let ever = (owner.allocations.load(Relaxed), owner.allocated_bytes.load(Relaxed));
            assert_eq!((usage.live_blocks, usage.live_bytes), live, "{name}");
            assert_eq!((usage.allocations, usage.allocated_bytes), ever, "{name}");
            assert_eq!((usage.mapped_reserved_bytes, usage.external_bytes), (0, 0), "{name}");
            assert!(usage.live_bytes <= usage.committed_bytes, "{name}: {usage:?}");
        }
    }
}

/// Many blocks of one size, which fill spans and empty them in any order.
fn burst(owner: &Owner, rng: &mut Rng) {
    let size = any_size(rng).min(32 << 10);
    let mut blocks: Vec<_> =
        (0..rng.usize(..300)).map(|_| owner.allocate(&owner.tag, size, rng)).collect();
    rng.shuffle(&mut blocks);
}

fn exhaust_budget(owner: &Owner, rng: &mut Rng) {
    let query = owner.tag.transient("query").unwrap();
    query.set_budget(Budget::unlimited().hard(HARD_LIMIT as u64));
    let (size, mut blocks) = (rng.usize(8 << 10..200 << 10), Vec::new());
    while let Some(block) = query.scope(|| nmt::fallible(|| Block::new(size, 8, false, 1))) {
        owner.count(&block);
        blocks.push(block);
        assert!(blocks.len() * size <= HARD_LIMIT + (128 << 10), "the limit did not act");
    }
    assert!((blocks.len() + 1) * size > HARD_LIMIT, "a request that fits was refused");
}

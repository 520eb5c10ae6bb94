//! What the profiler remembers. It all lives in metadata memory, and no method allocates.

mod paged_vec;
mod regions;
mod stacks;
mod table;

use std::ops::AddAssign;

pub(super) use stacks::StackRef;
pub(super) use table::Table;

use crate::tracker::TagId;
use regions::Regions;
use stacks::Stacks;

/// The room for pairs of a stack and a tag. Each tag can have one more, for all that did not fit.
const MAX_SITES: u32 = 1 << 18;

/// How much a set of samples stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Estimate {
    pub blocks: f64,
    pub bytes: f64,
}

impl Estimate {
    /// Sampling points fall on the stream of bytes as a Poisson process, which misses a block with
    /// probability `exp(-size / mean)`. Dividing by the chance of a hit makes the sum unbiased.
    pub(super) fn of_sample(size: usize, mean: usize) -> Estimate {
        let blocks = -1.0 / (-(size.max(1) as f64) / mean as f64).exp_m1();
        Estimate { blocks, bytes: blocks * size as f64 }
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Estimate) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
    }
}

/// What was sampled with one stack under one tag.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub stack: StackRef,
    pub tag: TagId,
    pub weight: Estimate,
}

pub(super) struct Store {
    pub stacks: Stacks,
    /// All that was ever sampled, by stack and lasting tag.
    pub sites: Table<Tally>,
    /// The sampled blocks that have not been freed, by address. A block keeps its tag's id valid.
    pub blocks: Table<(usize, Tally)>,
    pub regions: Regions,
    /// Samples for which the system refused memory.
    pub lost: u64,
}

impl Store {
    pub(super) const fn new() -> Store {
        Store {
            stacks: Stacks::new(),
            sites: Table::new(),
            blocks: Table::new(),
            regions: Regions::new(),
            lost: 0,
        }
    }

    pub(super) fn add_block(&mut self, address: usize, block: Tally, lasting: TagId) {
        if self.try_add_block(address, block, lasting).is_none() {
            self.lost += 1;
        }
    }

    fn try_add_block(&mut self, address: usize, block: Tally, lasting: TagId) -> Option<()> {
        let site = self.site(block.stack, lasting);
        let site = site.or_else(|| self.site(StackRef::default(), lasting))?;
        let site = self.sites.get_mut(site)?;
        let block = Tally { stack: site.stack, ..block };
        self.blocks.insert(table::hash([address]), (address, block))?;
        site.weight += block.weight;
        Some(())
    }

    fn site(&mut self, stack: StackRef, tag: TagId) -> Option<u32> {
        let hash = table::hash([stack.start as usize, tag.bits() as usize]);
        self.sites.find(hash, |site| site.stack == stack && site.tag == tag).or_else(|| {
            let has_room = self.sites.extent() < MAX_SITES || stack == StackRef::default();
            let site = Tally { stack, tag, weight: Estimate::default() };
            has_room.then(|| self.sites.insert(hash, site))?
        })
    }

    pub(super) fn remove_block(&mut self, address: usize) -> Option<Tally> {
        Some(self.blocks.remove(table::hash([address]), |(other, _)| *other == address)?.1)
    }

    pub(super) fn move_block(&mut self, from: usize, to: usize) {
        // The place that has just become free is used again, so this needs no memory.
        self.remove_block(from)
            .and_then(|block| self.blocks.insert(table::hash([to]), (to, block)));
    }
}

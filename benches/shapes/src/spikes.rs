//! Many blocks come, and most of them go.

use workloads::block::Block;
use workloads::figure::{at_most, note, rss_mib};
use workloads::process::page_faults;

use crate::Allocator;
use crate::blocks::{Order, Sizes, seeded, thin};
use crate::probe::Probe;
use crate::system;

#[derive(Clone, Copy)]
pub struct Spike {
    pub bytes: usize,
    pub sizes: Sizes,
    pub order: Order,
    /// One block in so many survives.
    pub one_in: Option<usize>,
    pub times: usize,
}

impl Spike {
    /// Returns the survivors.
    fn pass(self) -> Vec<Block> {
        let (mut rng, mut survivors) = (seeded(), Vec::new());
        for _ in 0..self.times {
            let mut blocks = self.sizes.fill(self.bytes, &mut rng);
            self.order.arrange(&mut blocks, &mut rng);
            if let Some(one_in) = self.one_in {
                survivors.extend(thin(blocks, one_in));
            }
        }
        survivors
    }

    pub fn then<A: Allocator>(self, probe: Probe) {
        let _survivors = self.pass();
        probe.run::<A>();
    }

    /// Counts the page faults of the spike, and of another after a trim. The survivors of the first
    /// see the trim, and `fate` returns those that also see the refill.
    pub fn refill<A: Allocator>(self, fate: fn(Vec<Block>) -> Vec<Block>, limit: f64) {
        let start = page_faults();
        let survivors = self.pass();
        let first = page_faults() - start;
        A::trim();
        let _survivors = fate(survivors);
        let start = page_faults();
        let _blocks = self.sizes.fill(self.bytes, &mut seeded());
        at_most("faults of the refill", (page_faults() - start) as f64, "", limit);
        note("faults of the first fill", first as f64, "");
    }

    /// Runs in a process that has locked all its memory, present and future.
    pub fn locked(self, limit: f64) {
        system::lock_all();
        let _survivors = self.pass();
        at_most("RSS", rss_mib(), "MiB", limit);
    }

    /// Each of so many lasting tags has the spike in turn, and keeps its survivors.
    pub fn under_tags<A: Allocator>(self, tags: usize, probe: Probe) {
        let pass = |number| A::scope(&A::lasting(number), || self.pass());
        let _survivors: Vec<_> = (0..tags).map(pass).collect();
        probe.run::<A>();
    }

    /// Each pass runs under a tag from `passing`, and its survivors belong to a lasting tag.
    pub fn beside_lasting<A: Allocator>(self, passing: fn() -> A::Tag, probe: Probe) {
        let (lasting, mut rng, mut survivors) = (A::lasting(0), seeded(), Vec::new());
        for _ in 0..self.times {
            let count = self.sizes.count_in(self.bytes);
            let mut blocks = Vec::with_capacity(count);
            A::scope(&passing(), || {
                for index in 0..count {
                    blocks.push(Block::new(self.sizes.pick(&mut rng)));
                    if self.one_in.is_some_and(|one_in| index % one_in == 0) {
                        survivors
                            .push(A::scope(&lasting, || Block::new(self.sizes.pick(&mut rng))));
                    }
                }
            });
            self.order.arrange(&mut blocks, &mut rng);
        }
        probe.run::<A>();
    }
}

/// Each of `count` transient tags leaves one block, and all the blocks are freed later.
pub fn orphans<A: Allocator>(count: usize, sizes: Sizes, order: Order, probe: Probe) {
    let mut rng = seeded();
    let leave = |_| A::scope(&A::transient(), || Block::new(sizes.pick(&mut rng)));
    let mut blocks: Vec<Block> = (0..count).map(leave).collect();
    order.arrange(&mut blocks, &mut rng);
    drop(blocks);
    probe.run::<A>();
}

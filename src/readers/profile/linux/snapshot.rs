//! A copy of the store in ordinary memory, so that naming and encoding hold up no allocation.

use std::collections::BTreeMap;

use super::hooks::{self, STORE};
use super::store::{Estimate, StackRef, Store, Table, Tally};
use super::unwind::Pc;
use crate::Tag;

/// How many entries are copied before the lock is let go.
const BATCH: usize = 512;

/// Everything that was sampled with one stack under one tag.
#[derive(Default)]
pub(super) struct Sample {
    pub tag: String,
    /// Innermost first.
    pub stack: Vec<Pc>,
    pub allocated: Estimate,
    pub live: Estimate,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub samples: Vec<Sample>,
    /// The latest mean; zero if the profiler never started.
    pub mean: usize,
    lost: u64,
}

impl Snapshot {
    pub(super) fn of_everything() -> Snapshot {
        Snapshot::take(|| tallies(|store| &store.sites, |site| site))
    }

    /// Leaves out the figures for all that was ever allocated, which have far more stacks.
    pub(super) fn of_blocks_in_use() -> Snapshot {
        Snapshot::take(Vec::new)
    }

    fn take(sites: fn() -> Vec<(Tag, Tally)>) -> Snapshot {
        let Some(mean) = hooks::latest_mean() else {
            return Snapshot::default();
        };
        // The blocks are copied before the totals, so that the totals include every block in use.
        let blocks = tallies(|store| &store.blocks, |(_, block)| block);
        let sites = sites();
        let mut samples = BTreeMap::<(&str, StackRef), Sample>::new();
        for (tag, block) in &blocks {
            samples.entry((tag.name(), block.stack)).or_default().live += block.weight;
        }
        for (tag, site) in &sites {
            samples.entry((tag.name(), site.stack)).or_default().allocated += site.weight;
        }
        let samples = samples.into_iter().map(|((tag, stack), sample)| Sample {
            tag: tag.to_owned(),
            stack: frames(stack),
            ..sample
        });
        let lost = STORE.lock().lost;
        Snapshot { samples: samples.collect(), mean, lost }
    }

    pub(super) fn pcs(&self) -> impl Iterator<Item = Pc> {
        self.samples.iter().flat_map(|sample| sample.stack.iter().copied())
    }

    /// What a reader of the profile should know about its figures.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.mean == 0 {
            caveats.push("Profiling was never started: call nmt::profile::start.".to_owned());
        }
        if self.lost > 0 {
            caveats.push(format!("{} samples were lost for lack of memory.", self.lost));
        }
        caveats
    }
}

/// The entries of one table, each with the tag that it now counts for. Those that come or go
/// meanwhile may or may not be among them.
fn tallies<T: Copy>(table: fn(&Store) -> &Table<T>, tally: fn(T) -> Tally) -> Vec<(Tag, Tally)> {
    let extent = table(&STORE.lock()).extent();
    // Room for every entry is reserved now, so that nothing allocates under the lock.
    let mut tallies = Vec::with_capacity(extent as usize);
    for first in (0..extent).step_by(BATCH) {
        // While the lock is held no sampled block is freed, so no tag's id can pass to another.
        let store = STORE.lock();
        let batch = (first..extent).take(BATCH).filter_map(|index| table(&store).get(index));
        tallies.extend(batch.map(tally).map(|tally| (Tag::of(tally.tag), tally)));
    }
    tallies
}

pub(super) fn frames(stack: StackRef) -> Vec<Pc> {
    let mut frames = Vec::with_capacity(stack.depth());
    frames.extend(STORE.lock().stacks.frames(stack));
    frames
}

/// The name behind a marker for generated code.
pub(super) fn generated_name(index: u32) -> Option<&'static str> {
    STORE.lock().stacks.generated_name(index)
}

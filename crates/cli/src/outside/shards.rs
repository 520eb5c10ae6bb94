//! Reads a tag's own counts without its lock, while its threads go on counting.

use nmt_model::figures::{Counts, census, unpack};
use nmt_model::layout::Key;

use super::image::Image;
use super::memory::Record;
use super::root::Root;

/// How often a tag is read before its counts are taken as they come.
const TRIES: usize = 40;

/// One walk over a node and its list of shards.
#[derive(Default)]
pub(super) struct Pass {
    id: u32,
    edits: u32,
    counts: Counts,
    shards: Vec<usize>,
    /// The shard that comes next. It stays if it cannot be read or is not this tag's.
    next: usize,
}

impl Pass {
    pub fn begin(root: &Root, node: Record) -> Pass {
        let count = |key| node.inner(root[Key::NodeCounts]).u64(root[key]);
        Pass {
            id: node.u32(root[Key::NodeId]),
            edits: node.u32(root[Key::NodeEdits]),
            counts: Counts::by_key(count),
            shards: Vec::new(),
            next: node.address(root[Key::NodeFirstShard]),
        }
    }

    /// Adds the next shard, and says whether it could.
    fn step(&mut self, root: &Root, shard: Record) -> bool {
        // A list that runs in a circle comes to its middle element again, sooner or later.
        let is_circle = self.shards.get(self.shards.len() / 2) == Some(&self.next);
        if is_circle || shard.u32(root[Key::ShardTag]) != self.id {
            return false;
        }
        let counter = |key| {
            let word = |field| shard.inner(root[key]).u64(root[field]);
            let totals = (word(Key::CounterBytes), word(Key::CounterBlocks));
            unpack(word(Key::CounterRecent), root[Key::CounterByte] as u64, totals)
        };
        let (allocated_bytes, allocations) = counter(Key::ShardAllocated);
        let (freed_bytes, frees) = counter(Key::ShardFreed);
        let lent = shard.u64(root[Key::ShardLent]);
        self.counts +=
            &Counts { allocated_bytes, allocations, freed_bytes, frees, lent, ..Counts::ZERO };
        self.shards.push(self.next);
        self.next = shard.address(root[Key::ShardNext]);
        true
    }

    /// The counts, if a `later` pass that is finished shows that the tag has been at rest.
    pub fn at_rest(&self, later: &Pass) -> Option<Own> {
        let is_same = self.is_whole(later.edits) && later.next == 0 && self.counts == later.counts;
        is_same.then_some(Own {
            counts: self.counts,
            shards: self.shards.len() as u64,
            is_sure: true,
        })
    }

    /// Whether it saw every count once, given the node's edits at some later time.
    fn is_whole(&self, edits_later: u32) -> bool {
        self.next == 0 && self.edits == edits_later && self.edits.is_multiple_of(2)
    }
}

/// Follows all the lists side by side, so that each step of all of them is one system call.
pub(super) fn finish(image: &Image, mut passes: Vec<&mut Pass>) {
    loop {
        passes.retain(|pass| pass.next != 0);
        if passes.is_empty() {
            return;
        }
        let addresses = Vec::from_iter(passes.iter().map(|pass| pass.next));
        let mut moved = vec![false; passes.len()];
        image.each_nearby(&addresses, image.root[Key::ShardSize], |index, shard| {
            moved[index] = passes[index].step(image.root, shard);
        });
        let mut moved = moved.into_iter();
        passes.retain(|_| moved.next() == Some(true));
    }
}

/// A tag's own counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Own {
    pub counts: Counts,
    pub shards: u64,
    pub is_sure: bool,
}

/// Reads the node at `address`. `pass` is its latest finished pass, before and afterwards.
pub(super) fn read_until_stable(image: &Image, address: usize, pass: &mut Pass) -> Own {
    let own = |pass: &Pass, is_sure| Own {
        counts: pass.counts,
        shards: pass.shards.len() as u64,
        is_sure,
    };
    if image.is_frozen() {
        return own(pass, pass.is_whole(pass.edits));
    }
    let earlier = std::mem::take(pass);
    let is_sure;
    (*pass, is_sure) = repeat(image, address, &earlier);
    // Most tags have freed next to nothing between the two passes, which then serve for all three sums.
    let mut ready = match earlier.is_whole(pass.edits) {
        true => vec![own(pass, is_sure), own(pass, is_sure), own(&earlier, true)],
        false => vec![own(pass, is_sure)],
    };
    let mut is_sure = true;
    let (counts, shards) = census::join_sides(image.root[Key::ShardLag] as u64, |side| {
        let sum = ready.pop().unwrap_or_else(|| {
            let (next, is_sure) = repeat(image, address, pass);
            *pass = next;
            own(pass, is_sure)
        });
        is_sure &= sum.is_sure;
        (sum.counts.side(side), sum.shards)
    });
    Own { counts, shards, is_sure }
}

/// Makes passes until one is whole, and says whether one was.
fn repeat(image: &Image, address: usize, earlier: &Pass) -> (Pass, bool) {
    let root = image.root;
    let mut latest = None;
    for attempt in 0..TRIES {
        let Some(node) = image.read(address, root[Key::NodeSize]) else { break };
        let mut pass = Pass::begin(root, Record(&node));
        // The list is nearly always as it was, and then all of it comes in one system call.
        let known: &[usize] = &latest.as_ref().unwrap_or(earlier).shards;
        image.each(known, root[Key::ShardSize], |index, shard| {
            if pass.next == known[index] {
                pass.step(root, shard);
            }
        });
        finish(image, vec![&mut pass]);
        let edits = image.read(address.wrapping_add(root[Key::NodeEdits]), size_of::<u32>());
        if edits.is_some_and(|edits| pass.is_whole(Record(&edits).u32(0))) {
            return (pass, true);
        }
        latest = Some(pass);
        // The thread that is editing may be waiting for this very processor.
        if attempt >= TRIES - 8 {
            image.pause();
        }
    }
    (latest.unwrap_or_default(), false)
}

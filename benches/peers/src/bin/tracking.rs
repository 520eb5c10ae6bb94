//! The workloads on tracking-allocator over mimalloc, counting bytes and blocks by group.
//!
//! The counters are sharded by thread, as a service that cares for speed would have them.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;
use tracking_allocator::{
    AllocationGroupId, AllocationGroupToken, AllocationRegistry, AllocationTracker, Allocator,
};
use workloads::{TAG_COUNT, Tags};

#[global_allocator]
static ALLOC: Allocator<MiMalloc> = Allocator::from_allocator(MiMalloc);

const SHARD_COUNT: usize = 128;
const GROUP_COUNT: usize = 64;

/// Statistics that order nothing, so every access is relaxed.
struct Flow {
    bytes: AtomicUsize,
    blocks: AtomicUsize,
}

impl Flow {
    const fn new() -> Flow {
        Flow { bytes: AtomicUsize::new(0), blocks: AtomicUsize::new(0) }
    }

    fn add(&self, size: usize) {
        self.bytes.fetch_add(size, Relaxed);
        self.blocks.fetch_add(1, Relaxed);
    }
}

struct Group {
    allocated: Flow,
    freed: Flow,
}

#[repr(align(128))]
struct Shard([Group; GROUP_COUNT]);

static SHARDS: [Shard; SHARD_COUNT] = [const {
    Shard([const { Group { allocated: Flow::new(), freed: Flow::new() } }; GROUP_COUNT])
}; SHARD_COUNT];

/// The calling thread's counters for a group.
fn counters(group: &AllocationGroupId) -> &'static Group {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static SHARD: &'static Shard = &SHARDS[THREADS.fetch_add(1, Relaxed) % SHARD_COUNT];
    }
    SHARD.with(|shard| &shard.0[group.as_usize().get() % GROUP_COUNT])
}

struct Counter;

impl AllocationTracker for Counter {
    fn allocated(&self, _address: usize, size: usize, _wrapped: usize, group: AllocationGroupId) {
        counters(&group).allocated.add(size);
    }

    fn deallocated(
        &self,
        _address: usize,
        size: usize,
        _wrapped: usize,
        owner: AllocationGroupId,
        _current: AllocationGroupId,
    ) {
        counters(&owner).freed.add(size);
    }
}

struct Groups([AllocationGroupToken; TAG_COUNT]);

impl Default for Groups {
    fn default() -> Groups {
        Groups(std::array::from_fn(|_| AllocationGroupToken::register().unwrap()))
    }
}

impl Tags for Groups {
    fn scope<R>(&mut self, turn: usize, work: impl FnOnce() -> R) -> R {
        let _entered = self.0[turn % TAG_COUNT].enter();
        work()
    }
}

fn main() -> ExitCode {
    AllocationRegistry::set_global_tracker(Counter).unwrap();
    AllocationRegistry::enable_tracking();
    let status = workloads::main::<Groups>();
    let mut groups = SHARDS.iter().flat_map(|shard| &shard.0);
    assert!(groups.any(|group| group.allocated.bytes.load(Relaxed) > 0), "nothing was tracked");
    status
}

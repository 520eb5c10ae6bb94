//! The model of the address space at scale.

use fastrand::Rng;
use nmt::{Tag, vm};

use crate::figure::{FLAT_METADATA, MIB, at_most, metadata_mib, note, seconds};

static POOL: Tag = Tag::new("pool");

/// Records touch no memory. Nothing is mapped this far below the executable.
const BASE: usize = 0x1000_0000_0000;
const LEN: usize = 4096;
/// Ten times the ranges cost 1.2 times as much at O(log n) and 10 times at O(n). The rest of this
/// limit is for the cache, which holds the smaller tree and not the larger.
const LOGARITHMIC: f64 = 3.0;

struct Pass {
    nanos_per_call: f64,
    metadata_mib: f64,
}

/// Reserves, commits, looks up and releases disjoint ranges, each step in a new random order.
fn pass(count: usize) -> Pass {
    let mut rng = Rng::with_seed(1);
    let mut starts: Vec<usize> = (0..count).map(|index| BASE + 2 * LEN * index).collect();
    let mut each = |call: fn(usize)| {
        rng.shuffle(&mut starts);
        seconds(|| starts.iter().copied().for_each(call))
    };
    let mut time = each(|start| vm::record_reserve(start, LEN, &POOL).unwrap());
    time += each(|start| vm::record_commit(start, LEN).unwrap());
    time += each(|start| assert!(vm::lookup(start).unwrap().committed));
    assert_eq!(POOL.usage().mapped_committed_bytes, (count * LEN) as u64);
    let metadata_mib = metadata_mib();
    time += each(|start| vm::record_release(start, LEN).unwrap());
    Pass { nanos_per_call: 1e9 * time / (4 * count) as f64, metadata_mib }
}

pub fn run() {
    let before = metadata_mib();
    let [small, large] = [100_000, 1_000_000].map(|count| {
        let pass = pass(count);
        let each = (pass.metadata_mib - before) * MIB / count as f64;
        note(&format!("time per call among {count} ranges"), pass.nanos_per_call, "ns");
        at_most(&format!("metadata for each of {count}"), each, "bytes", 128.0);
        pass
    });
    let growth = large.nanos_per_call / small.nanos_per_call;
    at_most("time per call, the larger against the smaller", growth, "×", LOGARITHMIC);
    let again = pass(1_000_000).metadata_mib - large.metadata_mib;
    at_most("growth of metadata for a second million", again, "MiB", FLAT_METADATA);
}

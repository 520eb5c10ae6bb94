//! nmt's threads in a process that the system gives no more memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use nmt::code::{self, Kind, PerfMap};
use nmt::events::{self, Filter, Topic};
use nmt::sampler::{Config, Recorder, Sampler};
use nmt::vm;

use crate::common::process::with_address_space;
use crate::common::tag;
use crate::support::*;

/// Runs `body` once the process has taken all that a limit on its address space leaves, and then frees
/// it. `body` must not allocate. It gets a function that takes whatever has become free since.
fn without_memory(body: impl FnOnce(&mut dyn FnMut())) {
    nmt::set_oom_summary(false);
    let mut blocks: Vec<Vec<u8>> = Vec::with_capacity(1 << 20);
    with_address_space(8 << 20, || {
        let mut take_all = || {
            for size in [1 << 20, 1 << 16, 1 << 12] {
                let block = || {
                    let mut block = Vec::new();
                    block.try_reserve_exact(size).ok().map(|()| block)
                };
                blocks.extend(std::iter::from_fn(block));
            }
        };
        take_all();
        body(&mut take_all);
    });
}

#[test]
fn a_recorder_pauses_without_memory_and_then_goes_on() {
    let warnings = alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::new(folder.path()).details_interval(Duration::from_millis(1));
        let config = Config::new().interval(Duration::from_millis(5)).record(recorder);
        let sampler = Sampler::start(config).unwrap();
        sampler.sample_now();
        for round in 0..2 {
            // Each report now needs larger blocks than any before.
            (0..1500).for_each(|index| drop(tag(&format!("many/{round}/{index}"))));
            without_memory(|take_all| {
                for _ in 0..5 {
                    sampler.sample_now();
                    take_all();
                }
            });
            let name = format!("after/{round}");
            let _held = hold(&name, MIB);
            eventually(|| {
                sampler.sample_now();
                sampler.samples().pop()?.tag(&name).filter(|usage| usage.live_bytes == MIB)
            });
            assert!(sampler.chrome_trace().contains("\"paused\""));
        }
        without_memory(|_| drop(sampler));
    });
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("refuses memory"), "{warnings}");
}

#[test]
fn subscriptions_wait_for_memory_and_the_program_does_not_wait_for_them() {
    let warnings = alone(|| {
        const BASE: usize = 0x1000_0000_0000;
        const COUNT: usize = 20_000;
        let folder = tempfile::tempdir().unwrap();
        let map = PerfMap::start_at(folder.path().join("map")).unwrap();
        // A replay of these needs a large block.
        let owner = tag("replayed");
        (0..COUNT).for_each(|index| vm::record_reserve(BASE + 2 * index, 1, &owner).unwrap());
        let (gate, commits) = (Arc::new(std::sync::Mutex::new(())), Arc::new(AtomicUsize::new(0)));
        let [kept, dropped] = [true, false].map(|counts| {
            let (gate, commits) = (Arc::clone(&gate), Arc::clone(&commits));
            let filter = Filter::all().topics(Topic::RANGES).tag(&owner);
            let subscription = events::subscribe(filter, move |event| {
                drop(gate.lock());
                match event.kind {
                    _ if !counts => 0,
                    events::EventKind::Lost { .. } => commits.swap(0, Relaxed),
                    events::EventKind::Committed { .. } => commits.fetch_add(1, Relaxed),
                    _ => 0,
                };
            });
            subscription.inspect(|it| it.flush()).unwrap()
        });
        map.flush().unwrap();
        let closed = gate.lock();
        (0..COUNT).for_each(|index| vm::record_commit(BASE + 2 * index, 1).unwrap());
        let name = "f".repeat(3000);
        without_memory(|_| {
            code::add(2 * BASE, 16, &name, Kind::Function).unwrap();
            drop(closed);
            kept.flush();
            drop(dropped);
            assert!(commits.load(Relaxed) < COUNT);
        });
        eventually(|| (commits.load(Relaxed) == COUNT).then_some(()));
        eventually(|| map.flush().ok());
        assert!(std::fs::read_to_string(map.path()).unwrap().contains(&name));
    });
    assert!(warnings.contains("refuses memory"), "{warnings}");
}

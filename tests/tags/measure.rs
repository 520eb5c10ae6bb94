//! `nmt::measure`.

use crate::{KIB, MIB, block, live, tag};
use nmt::{Measurement, measure};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

fn figures(it: Measurement) -> (u64, u64, u64, i64, i64) {
    (it.allocations, it.allocated_bytes, it.peak_bytes, it.net_bytes, it.net_blocks)
}

#[test]
fn it_is_exact_while_other_threads_allocate_under_the_same_tags() {
    let (stop, tags) = (AtomicBool::new(false), [tag("untagged"), tag("measured")]);
    let exact = |seed| {
        let (mut random, mut blocks) = (fastrand::Rng::with_seed(seed), [const { Vec::new() }; 20]);
        let (mut count, mut bytes, mut peak) = (0, 0, 0);
        let held = |blocks: &[Vec<u8>]| blocks.iter().map(Vec::capacity).sum::<usize>();
        let ((), cost) = measure(|| {
            for _ in 0..500 {
                let _entered = tags[random.usize(..2)].enter();
                let (slot, scale) = (&mut blocks[random.usize(..20)], random.u8(..18));
                let size = slot.capacity() + random.usize(1..=(256 * KIB) >> scale);
                if random.u8(..3) == 0 {
                    *slot = Vec::new();
                } else {
                    slot.reserve_exact(size);
                    (count, bytes) = (count + 1, bytes + size as u64);
                }
                peak = peak.max(held(&blocks) as u64);
            }
        });
        let left = blocks.iter().filter(|it| it.capacity() > 0).count() as i64;
        assert_eq!(figures(cost), (count, bytes, peak, held(&blocks) as i64, left), "seed {seed}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                tags.iter().for_each(|tag| drop(tag.scope(|| block(100))));
            }
        });
        let outcome = scope.spawn(|| (0..10).for_each(exact)).join();
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn freeing_older_blocks_is_negative() {
    let older = [block(100), block(MIB)];
    assert_eq!(figures(measure(|| drop(older)).1), (0, 0, 0, -100 - (1 << 20), -2));
}

#[test]
fn measurements_nest() {
    let ((_, inner), outer) = measure(|| (block(100), measure(|| drop(block(50))).1));
    assert_eq!((figures(inner), figures(outer)), ((1, 50, 50, 0, 0), (2, 150, 150, 100, 1)));
}

#[test]
fn it_leaves_tags_as_they_are_and_reports_out() {
    let host = tag("measure-host");
    let (_held, cost) = host.scope(|| measure(|| (block(9), nmt::report(), host.transient("x"))));
    assert_eq!((figures(cost), live(&host)), ((1, 9, 9, 9, 1), 9));
}

#[test]
fn an_inner_one_that_panics_still_counts_for_the_outer() {
    let (_, outer) = measure(|| {
        let fail = || {
            let _held = block(5 * MIB);
            std::panic::resume_unwind(Box::new(()))
        };
        std::panic::catch_unwind(|| measure(fail)).is_err()
    });
    assert!(outer.peak_bytes >= 5 << 20 && outer.net_bytes == 0, "{outer:?}");
}

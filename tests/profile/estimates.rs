//! The profile's figures against the exact ones.

use std::hint::black_box;

use nmt::profile;

use crate::support::{BLOCK, Profile, allocate, alone, tag};

/// Allocates blocks of these sizes under a tag and frees three in four of them. Returns the rest,
/// and the variance of each of the four estimates.
fn workload(name: &str, sizes: Vec<usize>, mean: usize) -> (Vec<Vec<u8>>, [f64; 4]) {
    let (tag, mut kept, mut variance) = (tag(name), Vec::new(), [0.0; 4]);
    for (index, size) in sizes.into_iter().enumerate() {
        let block = tag.scope(|| allocate(size));
        let chance = 1.0 - (-(size as f64) / mean as f64).exp();
        let of_count = (1.0 - chance) / chance;
        let of_bytes = of_count * (size as f64).powi(2);
        variance[0] += of_count;
        variance[1] += of_bytes;
        if index % 4 == 0 {
            kept.push(block);
            variance[2] += of_count;
            variance[3] += of_bytes;
        }
    }
    (kept, variance)
}

/// A sound sampler misses by six standard deviations about once in a hundred million tries.
#[track_caller]
fn assert_agrees(profile: &Profile, name: &str, variance: [f64; 4]) {
    let usage = tag(name).usage();
    let exact = [usage.allocations, usage.allocated_bytes, usage.live_blocks, usage.live_bytes];
    for (kind, estimate) in profile.totals(name).into_iter().enumerate() {
        // A block that is certain to be sampled stands for itself, with nothing to round.
        let rounding = if variance[kind] > 0.0 { profile.under(name).count() as f64 } else { 0.0 };
        let (exact, allowed) = (exact[kind] as f64, 6.0 * variance[kind].sqrt() + rounding);
        assert!(allowed < 0.3 * exact, "{name}: too few samples to tell anything");
        let what = &profile.types[kind];
        let missed_by = (estimate as f64 - exact).abs();
        assert!(missed_by <= allowed, "{name} {what}: {estimate}, not {exact} ± {allowed:.0}");
    }
}

#[test]
fn estimates_agree_with_the_exact_figures_of_each_tag() {
    alone(|| {
        const MEAN: usize = 16 << 10;
        let mut random = fastrand::Rng::with_seed(7);
        let workloads = [
            ("small", vec![96; 400_000]),
            ("around the mean", (0..8_000).map(|_| random.usize(4 << 10..64 << 10)).collect()),
            ("spread", (0..40_000).map(|_| 256 << random.u8(..8)).collect()),
            // One round is exactly the mean, which would fool a sampler with a fixed stride.
            ("periodic", [1024, 2048, 13 << 10].repeat(16_000)),
            ("huge", vec![48 << 20; 16]),
        ];
        profile::start(MEAN).unwrap();
        let threads = workloads
            .map(|(name, sizes)| std::thread::spawn(move || (name, workload(name, sizes, MEAN))));
        let results = threads.map(|thread| thread.join().unwrap());
        let profile = Profile::take();
        for (name, (_kept, variance)) in &results {
            assert_agrees(&profile, name, *variance);
        }
    });
}

#[test]
fn each_sample_is_scaled_by_the_mean_that_it_was_taken_at() {
    alone(|| {
        let means = [("fine", 2 << 10), ("coarse", 512 << 10), ("fine again", 8 << 10)];
        let results = means.map(|(name, mean)| {
            profile::start(mean).unwrap();
            (name, workload(name, vec![mean / 8; 20_000], mean))
        });
        let profile = Profile::take();
        assert_eq!(profile.period, 8 << 10);
        for (name, (_kept, variance)) in &results {
            assert_agrees(&profile, name, *variance);
        }
    });
}

/// Each allocates far less than the mean, so any bias in a first countdown adds up.
#[test]
fn short_lived_threads_and_tags_are_estimated_without_bias() {
    alone(|| {
        const MEAN: usize = 16 << 10;
        const ROUNDS: usize = 4_000;
        profile::start(MEAN).unwrap();
        let (threads, requests) = (tag("threads"), tag("requests"));
        for _ in 0..ROUNDS {
            std::thread::scope(|scope| {
                scope.spawn(|| threads.scope(|| drop(allocate(BLOCK))));
            });
            requests.transient("one").unwrap().scope(|| drop(allocate(BLOCK)));
        }
        let profile = Profile::take();
        let chance = 1.0 - (-(BLOCK as f64) / MEAN as f64).exp();
        let allowed = 6.0 * (ROUNDS as f64 * (1.0 - chance) / chance).sqrt();
        for name in ["threads", "requests"] {
            let blocks = profile.totals(name)[0];
            assert!(blocks.abs_diff(ROUNDS as u64) as f64 <= allowed, "{name}: {blocks}");
        }
    });
}

#[test]
fn stopping_keeps_live_samples_until_they_are_freed() {
    alone(|| {
        const SIZE: u64 = BLOCK as u64;
        let work = tag("work");
        let before = work.scope(|| allocate(BLOCK));
        profile::start(1).unwrap();
        let [first, second] = [(); 2].map(|()| work.scope(|| allocate(BLOCK)));
        profile::stop();
        let after = work.scope(|| allocate(BLOCK));
        assert_eq!(Profile::take().totals("work"), [2, 2 * SIZE, 2, 2 * SIZE]);

        std::thread::spawn(|| drop((before, first, after))).join().unwrap();
        assert_eq!(Profile::take().totals("work"), [2, 2 * SIZE, 1, SIZE]);

        profile::start(1).unwrap();
        drop((second, work.scope(|| allocate(BLOCK))));
        assert_eq!(Profile::take().totals("work"), [3, 3 * SIZE, 0, 0]);
    });
}

#[test]
fn a_thread_that_was_already_running_starts_to_sample() {
    alone(|| {
        let (work, barrier) = (tag("work"), std::sync::Barrier::new(2));
        let churn = |count| work.scope(|| (0..count).for_each(|_| drop(allocate(BLOCK))));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                churn(1_000);
                barrier.wait();
                barrier.wait();
                churn(10_000);
            });
            barrier.wait();
            profile::start(1).unwrap();
            barrier.wait();
        });
        let blocks = Profile::take().totals("work")[0];
        assert!((9_900..=10_000).contains(&blocks), "{blocks}");
    });
}

#[test]
fn a_realloc_is_a_free_and_an_allocation_under_the_blocks_tag() {
    alone(|| {
        profile::start(1).unwrap();
        let (owner, other) = (tag("owner"), tag("other"));
        let mut block = owner.scope(|| black_box(vec![0_u8; BLOCK]));
        for size in [BLOCK + 8, 200 << 10, 40 << 20, 100 << 20, 70 << 20, BLOCK] {
            other.scope(|| {
                block.reserve_exact(size - BLOCK);
                block.shrink_to(size);
            });
            let (usage, profile) = (owner.usage(), Profile::take());
            let exact = [usage.allocations, usage.allocated_bytes, 1, size as u64];
            assert_eq!(profile.totals("owner"), exact);
            assert_eq!(profile.totals("other"), [0; 4]);
        }
    });
}

#[test]
fn a_refused_allocation_leaves_the_profile_alone() {
    alone(|| {
        profile::start(1).unwrap();
        let limited = tag("limited");
        limited.set_budget(nmt::Budget::unlimited().hard(1 << 20));
        let mut block = limited.scope(|| allocate(BLOCK));
        limited.scope(|| {
            nmt::fallible(|| block.try_reserve(64 << 20)).unwrap_err();
            nmt::fallible(|| black_box(&mut Vec::<u8>::new()).try_reserve(64 << 20)).unwrap_err();
            block.try_reserve(1 << 62).unwrap_err();
        });
        assert_eq!(Profile::take().totals("limited"), [1, BLOCK as u64, 1, BLOCK as u64]);
    });
}

#[test]
fn a_transient_tag_labels_its_live_blocks_until_it_closes() {
    alone(|| {
        const SIZE: u64 = BLOCK as u64;
        profile::start(1).unwrap();
        let query = tag("db").transient("query").unwrap();
        let _survivor = query.scope(|| allocate(BLOCK));
        let open = Profile::take();
        assert_eq!(open.totals("db/query"), [0, 0, 1, SIZE]);
        assert_eq!(open.totals("db"), [1, SIZE, 0, 0]);

        drop(query);
        let _strangers: Vec<_> = (0..100).map(|_| tag("web").transient("get").unwrap()).collect();
        let closed = Profile::take();
        assert_eq!(closed.totals("db"), [1, SIZE, 1, SIZE]);
        assert_eq!(closed.under("db/query").chain(closed.under("web/get")).count(), 0);
    });
}

#[test]
fn blocks_that_are_handed_over_take_the_heirs_label() {
    alone(|| {
        profile::start(1).unwrap();
        let query = tag("db").transient("query").unwrap();
        let _result = query.scope(|| allocate(BLOCK));
        query.close_into(&tag("cache")).unwrap();
        let closed = Profile::take();
        assert_eq!(closed.totals("db"), [1, BLOCK as u64, 0, 0]);
        assert_eq!(closed.totals("cache"), [0, 0, 1, BLOCK as u64]);
    });
}

#[test]
fn what_was_allocated_while_stopped_makes_no_sample_after_a_restart() {
    alone(|| {
        const MEAN: usize = 512 << 10;
        let tags: Vec<_> = (0..50).map(|index| tag(&format!("restarted {index}"))).collect();
        let each = |size, times| {
            tags.iter().for_each(|it| it.scope(|| (0..times).for_each(|_| drop(allocate(size)))));
        };
        profile::start(MEAN).unwrap();
        each(8, 1);
        profile::stop();
        each(4096, 4 * MEAN / 4096);
        profile::start(MEAN).unwrap();
        each(8, 1);
        let profile = Profile::take();
        let sampled = tags.iter().filter(|it| profile.under(it.name()).count() > 0).count();
        // Each has a chance of 1 in 32,768.
        assert!(sampled <= 3, "{sampled} of 50 tags");
    });
}

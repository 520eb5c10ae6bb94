//! Freed memory is used again.

use std::sync::{Barrier, Mutex};
use std::thread;

use nmt::Tag;
use subject::TAGS;
use workloads::block::Block;
use workloads::process::page_faults;
use workloads::small::Pool;

use crate::figure::{FLAT_RSS, at_most, median, note, resident_list, rss_mib};

const PHASE_BYTES: usize = 256 << 20;

fn fill(blocks: &mut Vec<Block>, size: usize) {
    blocks.extend((0..PHASE_BYTES / size).map(|_| Block::new(size)));
}

pub fn cycle(size: usize) {
    let mut blocks = resident_list(PHASE_BYTES / size);
    let before = rss_mib();
    let mut faults_in_cycle = || {
        let start = page_faults();
        fill(&mut blocks, size);
        blocks.clear();
        (page_faults() - start) as f64
    };
    let faults: Vec<f64> = (0..24).map(|_| faults_in_cycle()).collect();
    let settled = &faults[4..];
    let mean = settled.iter().sum::<f64>() / settled.len() as f64;
    note("page faults in the first cycle", faults[0], "");
    at_most("in each from the fifth on, as a share of that", 100.0 * mean / faults[0], "%", 10.0);
    nmt::trim();
    at_most("held after trim()", rss_mib() - before, "MiB", 16.0);
}

pub fn across_classes() {
    let sizes = [64, 128, 512, 2 << 10, 8 << 10, 64 << 10, 1 << 20, 256];
    phases(sizes.into_iter().map(|size| (&TAGS[0], size)));
}

pub fn across_tags() {
    phases(TAGS.iter().map(|tag| (tag, 64)));
}

/// Allocates the same number of bytes in each phase, and frees them before the next.
fn phases<'a>(phases: impl Iterator<Item = (&'a Tag, usize)>) {
    let mut blocks = resident_list(PHASE_BYTES / 64);
    let before = rss_mib();
    let mut peaks = Vec::new();
    for (tag, size) in phases {
        tag.scope(|| fill(&mut blocks, size));
        peaks.push(rss_mib() - before);
        blocks.clear();
    }
    let highest = peaks.iter().copied().fold(0.0, f64::max);
    at_most("highest RSS against the first phase's", highest / peaks[0], "×", 1.1);
}

/// 128 million replacements, with some blocks passed between the threads.
pub fn steady() {
    const THREADS: usize = 4;
    const EPOCHS: usize = 200;
    const SLOTS: usize = 50_000;
    let market = Mutex::new(Pool::new(SLOTS, 0));
    let epoch_end = Barrier::new(THREADS);
    let samples = Mutex::new(Vec::with_capacity(EPOCHS));
    let work = |seed| {
        let mut pool = Pool::new(SLOTS, seed);
        for _ in 0..EPOCHS {
            for tag in TAGS.iter().cycle().take(1_600) {
                tag.scope(|| pool.replace(100));
            }
            pool.trade(&mut market.lock().unwrap());
            if epoch_end.wait().is_leader() {
                samples.lock().unwrap().push(rss_mib());
            }
        }
    };
    thread::scope(|scope| {
        for seed in 0..THREADS as u64 {
            scope.spawn(move || work(seed));
        }
    });
    let samples = samples.into_inner().unwrap();
    let quarters: Vec<f64> = samples.chunks(EPOCHS / 4).map(|part| median(part.to_vec())).collect();
    note("RSS in the second quarter", quarters[1], "MiB");
    at_most("growth from there to the last", quarters[3] - quarters[1], "MiB", FLAT_RSS);
}

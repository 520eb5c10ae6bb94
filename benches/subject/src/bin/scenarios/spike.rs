//! Memory comes back after a spike, whoever frees it.
//!
//! The owner allocates, a second thread frees what the owner left and sleeps, and the main thread
//! measures and trims.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use workloads::block::Block;
use workloads::small::push_small;

use crate::figure::{at_most, note, resident_list, rss_mib};

/// At 136 bytes on average, these make 1 GiB.
const BLOCKS: usize = (1 << 30) / 136;

/// What the owner frees itself.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    AllShuffled,
    /// Every second block, so that it empties no span.
    Half,
    None,
}

/// What the owner does afterwards.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Sleeps,
    Exits,
}

pub fn run(share: Share, owner: Owner) {
    let blocks = Mutex::new(resident_list(BLOCKS));
    let peak = Mutex::new(0.0);
    let (owner_done, freer_done) = (Barrier::new(2), Barrier::new(2));
    let measured = Barrier::new(if owner == Owner::Sleeps { 3 } else { 2 });
    let before = rss_mib();

    let (idle, trimmed) = thread::scope(|scope| {
        let owning = scope.spawn(|| {
            *peak.lock().unwrap() = allocate(&mut blocks.lock().unwrap(), share);
            owner_done.wait();
            if owner == Owner::Sleeps {
                measured.wait();
            }
        });
        owner_done.wait();
        if owner == Owner::Exits {
            owning.join().unwrap();
        }
        scope.spawn(|| {
            blocks.lock().unwrap().clear();
            freer_done.wait();
            measured.wait();
        });
        freer_done.wait();
        // nmt has no background thread, so a longer wait would change nothing.
        thread::sleep(Duration::from_secs(1));
        let idle = rss_mib();
        nmt::trim();
        let trimmed = rss_mib();
        measured.wait();
        (idle, trimmed)
    });

    let spike = peak.into_inner().unwrap() - before;
    note("RSS added at the peak", spike, "MiB");
    at_most("share of it held when idle", 100.0 * (idle - before) / spike, "%", 15.0);
    at_most("held after trim()", trimmed - before, "MiB", 16.0);
}

/// Allocates the spike, frees the owner's share, and returns the RSS in between.
fn allocate(blocks: &mut Vec<Block>, share: Share) -> f64 {
    let mut rng = Rng::with_seed(1);
    push_small(blocks, BLOCKS, &mut rng);
    let peak = rss_mib();
    match share {
        Share::All => blocks.clear(),
        Share::AllShuffled => {
            rng.shuffle(blocks);
            blocks.clear();
        }
        Share::Half => blocks.iter_mut().step_by(2).for_each(|block| *block = Block::default()),
        Share::None => {}
    }
    peak
}

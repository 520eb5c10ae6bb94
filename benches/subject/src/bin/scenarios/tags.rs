//! Tags are cheap, in memory and in time.

use std::hint::black_box;
use std::process::Command;
use std::sync::Barrier;
use std::sync::mpsc::sync_channel;
use std::{env, mem, thread};

use fastrand::Rng;
use nmt::{Budget, Tag, Usage};
use subject::TAGS;
use workloads::block::Block;
use workloads::json;
use workloads::small::push_small;

use crate::figure::{
    FLAT_METADATA, FLAT_RSS, FLAT_TIME, MIB, SHORT_REPORT, at_most, median, metadata_mib, note,
    report_lines, report_micros, resident_list, rss_mib, seconds,
};

static SERVER: Tag = Tag::new("server");

pub fn one_tag() {
    note("RSS", sparse_rss(1), "MiB");
}

pub fn many_tags() {
    // A fresh process, so that neither measurement lives off what the other left.
    let output = Command::new(env::current_exe().unwrap()).arg("one-tag").output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let one: f64 = output.split('\t').nth(1).unwrap().parse().unwrap();
    at_most("RSS above that of one tag", sparse_rss(1_000) - one, "MiB", 32.0);
}

/// The RSS while 4 threads each hold 1,000 sets of 20 sizes, spread over `tag_count` tags.
fn sparse_rss(tag_count: usize) -> f64 {
    const SIZES: [usize; 20] = [
        8, 16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 1024,
    ];
    let tags: Vec<Tag> = (0..tag_count).map(|id| SERVER.child(&id.to_string()).unwrap()).collect();
    let step = Barrier::new(5);
    let hold = || {
        let sets = tags.iter().cycle().take(1_000);
        let _blocks: Vec<_> = sets.map(|tag| tag.scope(|| SIZES.map(Block::new))).collect();
        step.wait();
        step.wait();
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(hold);
        }
        step.wait();
        let rss = rss_mib();
        step.wait();
        rss
    })
}

/// Runs `tenth` ten times, and judges what grew between the end of the first and of the last.
fn stays_flat(mut tenth: impl FnMut()) {
    let measure = || (report_micros(), metadata_mib(), rss_mib());
    tenth();
    let early = measure();
    (1..10).for_each(|_| tenth());
    let late = measure();
    at_most("report time at the end, against after a tenth", late.0 / early.0, "×", FLAT_TIME);
    at_most("growth of metadata in between", late.1 - early.1, "MiB", FLAT_METADATA);
    at_most("growth of RSS in between", late.2 - early.2, "MiB", FLAT_RSS);
}

pub fn transient() {
    let (sender, receiver) = sync_channel::<Vec<Block>>(4);
    let freer = thread::spawn(move || receiver.iter().for_each(drop));
    let mut rng = Rng::with_seed(1);
    let (mut blocks, mut survivors) = (Vec::with_capacity(8), Vec::with_capacity(256));
    let mut inherited = 0;
    stays_flat(|| {
        for _ in 0..100_000 {
            let tag = SERVER.transient("request").unwrap();
            let is_blank = tag.usage() == Usage::default();
            // Well past the slack, so that an inherited budget would trip.
            let charge = tag.charge(1 << 20);
            inherited += u32::from(!is_blank || tag.over_budget());
            drop(charge);
            if rng.bool() {
                tag.set_budget(Budget::unlimited().soft(1));
            }
            tag.scope(|| push_small(&mut blocks, 8, &mut rng));
            if rng.bool() {
                survivors.extend(blocks.pop());
            }
            blocks.clear();
            drop(tag);
            if survivors.len() == 256 {
                sender.send(mem::replace(&mut survivors, Vec::with_capacity(256))).unwrap();
            }
        }
    });
    drop(sender);
    freer.join().unwrap();
    at_most("new tags that inherited figures or a budget", inherited.into(), "", 0.0);
}

pub fn survivors() {
    const REQUESTS: usize = 100_000;
    /// At 136 bytes on average, these make 256 KiB.
    const BLOCKS: usize = (256 << 10) / 136;
    let (mut cache, mut blocks) = (resident_list(REQUESTS), resident_list(BLOCKS));
    let mut rng = Rng::with_seed(1);
    let before = rss_mib();
    for _ in 0..REQUESTS {
        let Ok(tag) = SERVER.transient("request") else {
            continue;
        };
        tag.scope(|| push_small(&mut blocks, BLOCKS, &mut rng));
        cache.push(blocks.swap_remove(rng.usize(..BLOCKS)));
        blocks.clear();
    }
    let each = (rss_mib() - before) * MIB / REQUESTS as f64;
    at_most("tags that could not be made", (REQUESTS - cache.len()) as f64, "", 0.0);
    at_most("lines in the report", report_lines(), "", SHORT_REPORT);
    at_most("RSS per request, its block of about 136 bytes included", each, "bytes", 512.0);
}

pub fn requests() {
    let orders = json::orders(500);
    request_loop("a JSON request of about 50 blocks", 5_000, 1.08, |turn| {
        json::answer(&orders[turn % orders.len()])
    });
    let mut rng = Rng::with_seed(1);
    let mut blocks = Vec::with_capacity(2_000);
    for count in [200, 2_000] {
        request_loop(
            &format!("a request that only allocates {count} blocks"),
            2_000_000 / count,
            1.2,
            |_| {
                let bytes = push_small(&mut blocks, count, &mut rng);
                blocks.clear();
                bytes
            },
        );
    }
}

/// Alternates between untagged and tagged stretches, so that a disturbance falls on both.
fn request_loop(what: &str, requests: usize, limit: f64, mut serve: impl FnMut(usize) -> u64) {
    let mut stretch = |is_tagged: bool| {
        seconds(|| {
            for turn in 0..requests {
                let tag = is_tagged.then(|| SERVER.transient("request").unwrap());
                let _entered = tag.as_ref().map(Tag::enter);
                black_box(serve(turn));
            }
        })
    };
    let ratios = (0..21).map(|_| stretch(true) / stretch(false)).collect();
    at_most(&format!("time tagged against untagged, {what}"), median(ratios), "×", limit);
}

/// Each thread works under one of 16 tags, and leaves a block for the main thread to free.
pub fn short_threads() {
    stays_flat(|| {
        for wave in 0..2_500 {
            let threads = [0, 1, 2, 3].map(|lane| {
                let tag = &TAGS[(4 * wave + lane) % TAGS.len()];
                thread::spawn(move || {
                    let _entered = tag.enter();
                    let mut blocks = Vec::new();
                    push_small(&mut blocks, 20, &mut Rng::with_seed(wave as u64));
                    blocks.pop()
                })
            });
            threads.into_iter().for_each(|thread| drop(thread.join().unwrap()));
        }
    });
}

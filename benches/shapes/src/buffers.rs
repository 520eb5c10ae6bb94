//! Large blocks, of which much or little is written.

use std::hint::black_box;

use cpu_time::ThreadTime;
use workloads::block::{Block, PAGE};
use workloads::figure::{at_most, note, rss_mib};
use workloads::process::{page_faults, peak_rss, rss};

use crate::blocks::{Sizes, seeded, untouched};
use crate::probe::millis;
use crate::system::{Pages, time_to_fill};

/// The most RSS, in MiB, for blocks of which about 8 MiB of pages are written.
const SPARSE_RSS: f64 = 40.0;

/// Only the first `written` bytes of each buffer are used.
pub fn barely_used(count: usize, sizes: Sizes, written: usize) {
    let mut rng = seeded();
    let buffer = |_| {
        let mut buffer = untouched(sizes.pick(&mut rng));
        buffer.resize(written, 1);
        buffer
    };
    let _buffers: Vec<_> = black_box((0..count).map(buffer).collect());
    at_most("RSS", rss_mib(), "MiB", SPARSE_RSS);
}

/// Each buffer has one page written, and is freed before the next is made.
pub fn barely_used_in_turn(count: usize, sizes: Sizes) {
    let (mut rng, faults, start) = (seeded(), page_faults(), ThreadTime::now());
    for _ in 0..count {
        let mut buffer = untouched(sizes.pick(&mut rng));
        buffer.resize(PAGE, 1);
        black_box(buffer);
    }
    at_most("faults", (page_faults() - faults) as f64, "", count as f64 / 10.0);
    note("CPU time", millis(start.elapsed()), "ms");
}

/// Zeroed tables get 2,000 scattered writes in all.
pub fn zeroed_tables(count: usize, size: usize) {
    let mut rng = seeded();
    let mut tables: Vec<_> = (0..count).map(|_| black_box(vec![0u8; size])).collect();
    for _ in 0..2_000 {
        tables[rng.usize(..count)][rng.usize(..size)] = 1;
    }
    black_box(&tables);
    at_most("RSS", rss_mib(), "MiB", SPARSE_RSS);
}

/// Each zeroed table gets 16 scattered writes and is read all over, before the next is made.
pub fn searched_tables(count: usize, size: usize) {
    let mut rng = seeded();
    let table = |_| {
        let mut table = black_box(vec![0u8; size]);
        (0..16).for_each(|_| table[rng.usize(..size)] = 1);
        black_box(black_box(&table).iter().step_by(PAGE).max());
        table
    };
    let _tables: Vec<_> = black_box((0..count).map(table).collect());
    at_most("RSS", rss_mib(), "MiB", 48.0);
}

/// What rounding up costs when blocks are filled.
pub fn filled(bytes: usize, sizes: Sizes) {
    let before = rss();
    let blocks = sizes.fill(bytes, &mut seeded());
    let live: usize = blocks.iter().map(Block::size).sum();
    at_most("RSS over live", (rss() - before) as f64 / live as f64, "×", 1.13);
}

/// A cache evicts at random to stay within `capacity`, until it has turned over 12 times.
pub fn cache(capacity: usize, sizes: Sizes) {
    let (mut rng, mut values) = (seeded(), Vec::<Block>::new());
    let (mut live, mut most_live, mut inserted) = (0, 0, 0);
    while inserted < 12 * capacity {
        let size = sizes.at(rng.f64());
        while live + size > capacity {
            live -= values.swap_remove(rng.usize(..values.len())).size();
        }
        values.push(Block::new(size));
        live += size;
        inserted += size;
        most_live = most_live.max(live);
    }
    at_most("peak RSS over most live", peak_rss() as f64 / most_live as f64, "×", 1.3);
}

/// How a buffer comes to be full.
#[derive(Clone, Copy)]
pub enum Filling {
    Reserved,
    Zeroed,
    Grown,
    /// It is reserved, and filled once the next has been reserved too.
    Late,
}

/// The time to fill new buffers, against the time to fill as much memory in small pages.
pub fn fill_time(count: usize, size: usize, filling: Filling) {
    let mut waiting = None;
    let buffer = |_| {
        let mut buffer = match filling {
            Filling::Reserved => untouched(size),
            Filling::Late => {
                let oldest = waiting.take().unwrap_or_else(|| untouched(size));
                waiting = Some(untouched(size));
                oldest
            }
            Filling::Zeroed => black_box(vec![0; size]),
            Filling::Grown => Vec::new(),
        };
        buffer.clear();
        while buffer.len() < size {
            buffer.extend_from_slice(&[1; PAGE]);
        }
        buffer
    };
    // A virtual machine's host takes back free memory, and touching that again costs more than the
    // fill itself. So each timed fill follows one that leaves the kernel warm pages of its kind.
    let [_, small_pages, _] =
        [Pages::Small, Pages::Small, Pages::Huge].map(|pages| time_to_fill(count * size, pages));
    let (faults, start) = (page_faults(), ThreadTime::now());
    let _buffers: Vec<_> = black_box((0..count).map(buffer).collect());
    let (cpu, faults) = (start.elapsed(), page_faults() - faults);
    at_most("time, against small pages", cpu.div_duration_f64(small_pages), "×", 0.5);
    note("CPU time", millis(cpu), "ms");
    note("faults", faults as f64, "");
}

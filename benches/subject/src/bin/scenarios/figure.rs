//! The figures that only nmt has, beside those that any allocator has.

use std::hint::black_box;
use std::time::Instant;

use workloads::block::Block;
pub use workloads::figure::{FLAT_TIME, MIB, at_most, median, note, rss_mib, seconds};

// Some targets say "flat" or "the same" without a number. These are the numbers that they get.
/// The most that metadata may grow by, in MiB.
pub const FLAT_METADATA: f64 = 1.0;
/// The most that RSS may grow by, in MiB: two huge pages.
pub const FLAT_RSS: f64 = 4.0;
/// The most lines in a report that is short and readable.
pub const SHORT_REPORT: f64 = 100.0;

pub fn metadata_mib() -> f64 {
    let usage = nmt::report().tag("nmt/metadata").expect("the report has a row for metadata");
    usage.committed_bytes as f64 / MIB
}

pub fn report_lines() -> f64 {
    nmt::report().to_string().lines().count() as f64
}

/// The median time of a report. The samples span long enough to outlast a disturbance.
pub fn report_micros() -> f64 {
    let start = Instant::now();
    let mut samples = Vec::with_capacity(20_000);
    while samples.len() < samples.capacity() && start.elapsed().as_millis() < 500 {
        samples.push(1e6 * seconds(|| drop(black_box(nmt::report()))));
    }
    median(samples)
}

/// An empty list whose room is already resident, so that filling it adds only the blocks to RSS.
pub fn resident_list(capacity: usize) -> Vec<Block> {
    let mut list = Vec::new();
    list.resize_with(capacity, Block::default);
    black_box(&mut list).clear();
    list
}

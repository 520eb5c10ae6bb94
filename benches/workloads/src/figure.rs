//! Taking figures, and printing them for the benchmark's command to judge.

use std::time::Instant;

use crate::process;

/// The bytes in the unit of memory figures.
pub const MIB: f64 = (1 << 20) as f64;

/// The most that a time may grow by, as a ratio, where a target says "flat" or "the same".
pub const FLAT_TIME: f64 = 1.25;

/// Prints a figure with its target.
pub fn at_most(what: &str, value: f64, unit: &str, limit: f64) {
    println!("{what}\t{value}\t{unit}\t{limit}");
}

/// Prints a figure whose target is `times` the lowest that another allocator has.
pub fn against_peers(what: &str, value: f64, unit: &str, times: f64) {
    println!("{what}\t{value}\t{unit}\t{times}×");
}

/// Prints a figure that has no target.
pub fn note(what: &str, value: f64, unit: &str) {
    println!("{what}\t{value}\t{unit}\t-");
}

/// Resident memory now.
pub fn rss_mib() -> f64 {
    process::rss() as f64 / MIB
}

/// The wall time of `work`.
pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The middle value, or the upper of the two.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

//! Any calls to the allocator, on up to four threads, keep blocks whole and figures exact.
//!
//! The input is a series of turns: a byte for the thread and whether it exits afterwards, a byte for
//! the number of operations, and those. One thread runs at a time, so that a failure repeats.

#![no_main]

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/heap/block.rs"]
mod block;
#[path = "../../tests/heap/model/mod.rs"]
mod model;

use model::{Model, OPERATION, THREADS, Turn};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut model, mut rest) = (Model::new(), data);
    while let [who, count, tail @ ..] = rest {
        let (script, later) = tail.split_at(tail.len().min(OPERATION * usize::from(*count)));
        let (thread, then_exit) = (usize::from(*who) % THREADS, *who >= 192);
        model.run(vec![Turn { thread, script: script.to_vec(), then_exit }]);
        rest = later;
    }
    model.finish();
});

//! Any calls of the `malloc` family keep blocks whole and figures exact. A sanitizer would bring its
//! own: `cargo +nightly fuzz run malloc --features malloc --sanitizer none`.
//!
//! The input is a series of turns: a byte for the number of operations and whether a new thread runs
//! them, and those.

#![no_main]

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/malloc/c.rs"]
mod c;
#[path = "../../tests/malloc/script.rs"]
mod script;

use script::{Machine, OPERATION};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut machine, mut rest) = (Machine::new(&nmt::Tag::named("c").unwrap()), data);
    while let [count, tail @ ..] = rest {
        let (script, later) = tail.split_at(tail.len().min(OPERATION * usize::from(count / 2)));
        match count % 2 {
            0 => machine.run(script),
            _ => std::thread::scope(|scope| scope.spawn(|| machine.run(script)).join().unwrap()),
        }
        rest = later;
    }
    machine.empty();
});

//! Reads any bytes as a core dump, and makes each of the command's outputs from it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    nmt::cli::exercise_core(bytes);
});

#!/usr/bin/env bash
# The heap's stress tests under ThreadSanitizer. Arguments for `cargo test` run others in their place,
# as in `--features profile --test soak`, which takes minutes.
set -euo pipefail

# The standard library must be instrumented too, or its locks order nothing. That takes its source,
# and options that only RUSTC_BOOTSTRAP opens on a stable compiler.
work=$PWD/target/races
[[ -d $work/rust/lib/rustlib/src ]] ||
    micromamba create -q -y -p "$work/rust" -c conda-forge rust=1.95 rust-src=1.95
export RUSTC=$work/rust/bin/rustc RUSTC_BOOTSTRAP=1
# The sanitizer forgets what happened in a mapping only if the C library is asked to replace it.
export RUSTFLAGS='-Zsanitizer=thread --cfg rustix_use_libc'
export TSAN_OPTIONS=halt_on_error=1 CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=line-tables-only

cp Cargo.lock .ci/heap-tests
(($#)) || set -- --manifest-path .ci/heap-tests/Cargo.toml -- random:: reuse:: spans::
"$work/rust/bin/cargo" test -Zbuild-std --target x86_64-unknown-linux-gnu \
    --target-dir "$work/build" "$@"

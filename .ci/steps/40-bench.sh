#!/usr/bin/env bash
# Lints the benchmark, and fails when a fast path takes more instructions than its recorded limit
# (benches/src/counts.rs). Nothing is timed. jemalloc, snmalloc and the real programs, whose
# crates take minutes even to check, are not built.
set -euo pipefail

# Debian packages: gcc libc6-dev valgrind
cd benches

# The runner must have the library's version. It only starts valgrind, so a debug build will do.
version=$(cargo pkgid iai-callgrind)
cargo install --debug --locked iai-callgrind-runner --version "${version##*@}"

cargo fmt --check --package nmt-bench --package counts --package harness --package peers --package shapes --package subject --package workloads
cargo fmt --check --manifest-path apps/Cargo.toml --package apps --package contenders
cargo clippy --workspace --all-targets -- -D warnings
cargo run --release -- counts

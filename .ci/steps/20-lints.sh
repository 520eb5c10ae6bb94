#!/usr/bin/env bash
# rustfmt, clippy, cargo check and cargo doc. Their target folder is not that of the tests' lane.
set -euo pipefail
export CARGO_TARGET_DIR=target/lints

cargo fmt --all --check
cargo clippy --workspace --all-targets -- -D warnings
cargo clippy --workspace --all-targets --all-features -- -D warnings
cargo clippy --all-features --package=nmt{,-cli} --lib --profile test -- -D warnings
cargo check --locked --all-features
RUSTDOCFLAGS=-Dwarnings cargo doc --workspace --no-deps --all-features

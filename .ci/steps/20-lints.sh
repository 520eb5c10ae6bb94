#!/usr/bin/env bash
# rustfmt, clippy, cargo check and cargo doc. Nothing here is linked, so it has a target folder of its own.
set -euo pipefail
export CARGO_TARGET_DIR=target/lints

cargo fmt --all --check
cargo clippy --workspace --all-targets -- -D warnings
cargo clippy --all-targets --all-features -- -D warnings
cargo check --locked
cargo check --locked --all-features
RUSTDOCFLAGS=-Dwarnings cargo doc --no-deps --all-features

#!/usr/bin/env bash
# Programs and recordings of earlier releases still work. See ../releases/README.md.
# Lane: tests
set -euo pipefail

# Debian packages: binutils
root=$PWD
export CARGO_TARGET_DIR=$root/target
for release in .ci/releases/[0-9]*/; do
    cd "$root/$release"
    # The same versions as in the other steps, so that their builds of the dependencies serve here.
    cp "$root/Cargo.lock" .
    cargo fmt --check --package user
    cargo build --package user --package nmt --bins
    cargo test --test promises
    # No item may come to need a feature that it did not need.
    for feature in "" $(sed -n 's/^#\[cfg(feature = "\(.*\)")\]$/\1/p' src/*.rs | sort -u); do
        cargo check --target-dir "$root/target/lints" --lib --no-default-features --features "$feature"
    done
done

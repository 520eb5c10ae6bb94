#!/usr/bin/env bash
# Builds every fuzz target on stable, and replays its corpus. To fuzz: cargo +nightly fuzz run <target>
set -euo pipefail

# libFuzzer is C++.
# Debian packages: g++
# With these settings, 95-release.sh can use the same builds of the command's dependencies.
export CARGO_TARGET_DIR=$PWD/target/lints CARGO_PROFILE_DEV_DEBUG=false
cd fuzz

rustfmt --check --edition 2024 fuzz_targets/*.rs
for source in fuzz_targets/*.rs; do
    target=$(basename "$source" .rs)
    # Given files, libFuzzer runs each once. An empty corpus is an error.
    features=$([[ $target != malloc ]] || echo malloc)
    cargo run --quiet --features "$features" --bin "$target" -- "corpus/$target"/*
done

#!/usr/bin/env bash
# Builds every fuzz target on stable, and replays its corpus. To fuzz: cargo +nightly fuzz run <target>
set -euo pipefail

# libFuzzer is C++.
# Debian packages: g++
cd fuzz

rustfmt --check --edition 2024 fuzz_targets/*.rs
for source in fuzz_targets/*.rs; do
    target=$(basename "$source" .rs)
    # Given files, libFuzzer runs each once. An empty corpus is an error.
    features=$([[ $target != malloc ]] || echo malloc)
    cargo run --quiet --features "$features" --bin "$target" -- "corpus/$target"/*
done

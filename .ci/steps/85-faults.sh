#!/usr/bin/env bash
# The faults and a short soak on the fast paths, with the profiler. The run with all features has
# `hardened`, which bypasses those paths. Locking memory needs root, and the last of the heap's tests need
# a kernel with huge pages.
# Lane: tests
set -euo pipefail

cargo build --features profile --example test-plugin
cargo test --features profile --test faults -- forks:: mlockall --include-ignored
cargo test --test heap -- --ignored
SOAK_SECONDS=20 cargo test --features profile --test soak

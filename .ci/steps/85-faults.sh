#!/usr/bin/env bash
# The faults and a short soak, with the profiler and with dedicated spans, which `hardened` rules out in the
# run with all features. Locking memory needs root, and the last of the heap's tests need huge pages.
# Lane: tests
set -euo pipefail

cargo build --features profile --example test-plugin
cargo test --features profile --test faults -- forks:: mlockall --include-ignored
cargo test --test heap -- --ignored
SOAK_SECONDS=20 cargo test --features profile --test soak

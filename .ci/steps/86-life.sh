#!/usr/bin/env bash
# Processes that drop privileges, enter namespaces and run under filters. Most of that needs root.
# Lane: tests
set -euo pipefail

# Debian packages: systemd
cargo test --all-features --test life -- --ignored --skip stacks::

# Only an optimiser keeps frames small, and holds on to a thread-local's address while a coroutine moves.
cp Cargo.lock .ci/optimised-tests
cargo test --release --manifest-path .ci/optimised-tests/Cargo.toml --target-dir target/optimised -- --show-output stacks:: coroutines::

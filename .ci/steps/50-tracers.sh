#!/usr/bin/env bash
# gdb reads the probes, readelf sees them come and go with their feature, and perf names generated code.
# The test of a missing /proc runs here too, since it needs root.
# Lane: tests
set -euo pipefail

# Debian packages: binutils gdb linux-perf
cargo test --all-features --test address_space -- --ignored

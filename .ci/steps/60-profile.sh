#!/usr/bin/env bash
# Opens heap profiles with the real pprof, and has a real Prometheus scrape the example server.
# Lane: tests
set -euo pipefail

# Debian packages: binutils golang-go prometheus

cargo test --all-features --test profile --test metrics -- --ignored

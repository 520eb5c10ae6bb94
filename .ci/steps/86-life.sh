#!/usr/bin/env bash
# Processes that drop privileges, enter namespaces and run under filters. Most of that needs root.
# Lane: tests
set -euo pipefail

# Debian packages: systemd
cargo test --all-features --test life -- --ignored

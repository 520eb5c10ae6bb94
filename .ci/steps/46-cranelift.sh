#!/usr/bin/env bash
# Functions that Cranelift compiles show by name in perf, in gdb and in a heap profile.
set -euo pipefail

# Debian packages: binutils gdb linux-perf
# The procedural macros are built there already.
export CARGO_TARGET_DIR=$PWD/target/lints
examples/cranelift/check.sh

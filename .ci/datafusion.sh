#!/usr/bin/env bash
# Builds and runs examples/datafusion, which fails unless the runaway query ends and the others finish.
# It is no step of the gate, because DataFusion takes over ten minutes to build on one core.
set -euo pipefail

cd "$(dirname "$0")/../examples/datafusion"
cargo fmt --check --package nmt-datafusion
cargo build
timeout 600 target/debug/nmt-datafusion

#!/usr/bin/env bash
# The tests of tags, budgets and the heap, on the portable back end.
# Lane: tests
set -euo pipefail

# Unlike RUSTFLAGS, this leaves the dependencies as they are built already.
wrapper=$PWD/target/portable-rustc
mkdir -p target
printf '#!/bin/sh\nexec "$@" --cfg nmt_portable\n' >"$wrapper"
chmod +x "$wrapper"
RUSTC_WORKSPACE_WRAPPER=$wrapper \
    cargo test --all-features --test portable --test tags --test budgets --test heap

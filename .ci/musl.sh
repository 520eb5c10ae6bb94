#!/usr/bin/env bash
# The tests as static programs with musl.
set -euo pipefail

# Debian packages: libunwind-14-dev musl-dev
source .ci/musl-rust.sh

# test_with FEATURES TESTS... The million ranges take long, and involve no C library.
test_with() {
    local features=$1
    shift
    cargo test --target "$musl" --target-dir target/musl --no-fail-fast --features "$features" \
        "${@/#/--test=}" -- --skip a_million_ranges
}

test_with cli,gdb,profile address_space budgets faults heap outside profile sampler tags
test_with cli,gdb,malloc,profile malloc

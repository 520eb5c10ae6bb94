#!/usr/bin/env bash
# The tests as static programs with musl. docs/platforms.md lists what this leaves out.
set -euo pipefail

# Debian packages: libunwind-14-dev musl-dev
source .ci/musl-rust.sh
# The procedural macros are built there already.
export CARGO_TARGET_DIR=$PWD/target/lints

# The four long sweeps take minutes, and the system calls that they fail do not pass through musl.
skip=(--skip=syscalls::{one_call,three_calls,every_call,one_kind_of_call})

cargo test --target "$musl" --no-fail-fast --features cli \
    --test={budgets,faults,heap,outside,profile,sampler,tags} -- "${skip[@]}"
cargo test --target "$musl" --features cli --test faults forks:: -- --ignored
cargo test --target "$musl" --features cli --test address_space resident::
cargo test --target "$musl" --features cli,malloc --test malloc

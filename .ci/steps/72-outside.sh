#!/usr/bin/env bash
# The command reads processes and cores: of today's static builds, and of each earlier release.
# Lane: tests
set -euo pipefail

# Debian packages: binutils gcc gdb libunwind-14-dev mount musl-dev python3 util-linux
work=$PWD/target/processes
programs=$work/x86_64-unknown-linux-gnu/debug/scene:$work/x86_64-unknown-linux-musl/debug/scene
(
    source .ci/musl-rust.sh
    cd .ci/releases/processes
    cp ../../../Cargo.lock .
    cargo fmt --check --package scene
    cargo build --target "$musl" --target-dir "$work"
    # This one is not position-independent, so the loader never writes to its root.
    RUSTFLAGS='-Ctarget-feature=+crt-static -Crelocation-model=static' \
        cargo build --target x86_64-unknown-linux-gnu --target-dir "$work"
)
for kept in .ci/releases/processes/kept/*.gz; do
    program=$work/$(basename "$kept" .gz)
    gunzip <"$kept" >"$program"
    chmod +x "$program"
    programs+=:$program
done

# Where cores go is a setting of the whole machine, which this leaves alone.
skip=()
if grep -q '^[|@]\|/' /proc/sys/kernel/core_pattern || [[ $(ulimit -Hc) != unlimited ]]; then
    echo "NOT TESTED: the kernel's cores, since this machine does not write them to the working folder"
    skip=(--skip kernel_core)
fi
cargo build --all-features --example test-plugin
# The programs that leak have no debug information and are optimised, as in a plain release build.
cargo rustc --all-features --example test-leaks -- -Copt-level=3 -Cstrip=debuginfo
TEST_PROGRAMS=$programs cargo test --all-features --test outside -- --ignored --skip leaky "${skip[@]}"
# They keep to a timetable, so the other lane's compilers must not hold them up.
nice -n -20 cargo test --all-features --test outside -- --ignored leaky
# `hardened` has no dedicated spans, so the figures are also compared without it.
cargo build --features cli --example test-plugin
cargo test --features cli --test outside

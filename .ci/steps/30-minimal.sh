#!/usr/bin/env bash
# Without default features, nmt adds little code, reads no variable, opens no file and starts no thread.
set -euo pipefail

# Debian packages: binutils
export CARGO_TARGET_DIR=$PWD/target/minimal
cp Cargo.lock .ci/minimal
cd .ci/minimal
cargo fmt --check
cargo build --release
programs=$CARGO_TARGET_DIR/release

code() { size -A "$programs/$1" | awk '$1 == ".text" { print $2 }'; }
added=$(($(code hello) - $(code bare)))
echo "nmt adds $added bytes of code to hello world, and $(($(code report) - $(code bare))) with a report"
((added <= 300000))

"$programs/confined"
# The program does die of each breach: of a variable by SIGSEGV, and of the others by SIGSYS.
ulimit -c 0
for breach in variable:SEGV file:SYS thread:SYS; do
    status=0
    "$programs/confined" "${breach%:*}" || status=$?
    ((status == 128 + $(kill -l "${breach#*:}")))
done

#!/usr/bin/env bash
# Writes recordings/. Run it only at the commit of this folder's release.
set -euo pipefail

cp ../../../Cargo.lock .
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/../../../target}
cargo build --package user --package nmt --bins
nmt=$CARGO_TARGET_DIR/debug/nmt
# A profile names the program's path, and with debug information those of its sources.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
strip --strip-debug -o "$scratch/user" "$CARGO_TARGET_DIR/debug/user"

rm -rf recordings
mkdir recordings
cd recordings
ulimit -c 0
"$scratch/user" record aborted.nmt || (($? == 134))
NMT_RECORD=stopped.nmt "$scratch/user"

"$nmt" pprof aborted.nmt --output aborted.pb.gz
for arguments in 'summary aborted.nmt --json' 'summary aborted.nmt --json --at peak' \
    'summary stopped.nmt --json' 'diff aborted.nmt --json --by blocks' \
    'diff stopped.nmt aborted.nmt --json' 'trace aborted.nmt'; do
    echo "[\"$arguments\",$("$nmt" $arguments | sed 's/^ *//' | tr -d '\n')]"
done >printed.jsonl

#!/usr/bin/env bash
# keep.sh NAME: builds the program with today's nmt, and keeps it as kept/NAME.gz.
set -euo pipefail

name=${1:?give the name of the release}
cd "$(dirname "$0")"
top=$(realpath ../../..)
source "$top/.ci/musl-rust.sh"
cp "$top/Cargo.lock" .
# Panic messages would otherwise name this machine's folders.
RUSTFLAGS=--remap-path-prefix=$top=nmt
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    RUSTFLAGS+=" --remap-path-prefix=$registry=crates"
done
RUSTFLAGS=$RUSTFLAGS cargo build --release --target "$musl" --target-dir "$top/target/processes"
gzip -9n <"$top/target/processes/$musl/release/scene" >"kept/$name.gz"

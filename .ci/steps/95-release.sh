#!/usr/bin/env bash
# What a user gets: the packaged crates, and this commit through a git URL.
set -euo pipefail

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The new project below builds the packages, so cargo need not.
cargo package --workspace --exclude nmt-loom --locked --no-verify --target-dir "$scratch" 2>&1 | tee "$scratch/package.log"
# The crates have no public home yet, which is the only warning allowed.
if grep '^warning' "$scratch/package.log" | grep -v 'has no documentation, homepage or repository'; then
    exit 1
fi
mkdir -p "$scratch/unpacked/.cargo"
for crate in "$scratch"/package/*.crate; do
    tar -xzf "$crate" -C "$scratch/unpacked"
done
packaged=$(echo "$scratch"/unpacked/nmt-[0-9]*/)
# No registry has the other packages yet. This stands in for one, below that folder only.
for part in model system cli; do
    echo "patch.crates-io.nmt-$part.path = '$(echo "$scratch/unpacked/nmt-$part"-*)'"
done >"$scratch/unpacked/.cargo/config.toml"
(cd "$packaged" && cargo update -q --workspace)
git init -q --bare "$scratch/nmt.git"
git push -q "$scratch/nmt.git" HEAD:refs/heads/main
git -C "$scratch/nmt.git" symbolic-ref HEAD refs/heads/main

for feature in "" $(sed -n '/^\[features\]/,/^\[/s/^\([a-z0-9-]*\) = .*/\1/p' Cargo.toml); do
    cargo check --target-dir target/lints --locked --no-default-features --features "$feature"
done

# The two sources and the fuzz targets share their builds of the dependencies, whose debug information
# nothing reads.
export CARGO_TARGET_DIR=$checkout/target/lints CARGO_PROFILE_DEV_DEBUG=false
cd "$scratch"

# try NAME README SOURCE...: a new project runs the README's first example, and records itself for the
# installed command to read.
try() {
    local name=$1 readme=$2
    shift 2
    cargo new -q --vcs none "$name"
    awk '/^```/ && inside { exit } inside; /^```rust/ { inside = 1 }' "$readme" >"$name/src/main.rs"
    (cd "$name" && cargo add -q nmt "$@" && NMT_RECORD=../$name.nmt cargo run -q) | tee "$name.txt"
    grep -q untagged "$name.txt"

    cargo install -q --debug --locked --features cli --root "$name-tools" "$@" nmt
    "$name-tools/bin/nmt" --version
    "$name-tools/bin/nmt" summary "$name.nmt" | grep untagged
}

(cd unpacked && try from-package "$packaged/README.md" --path "$packaged")
try from-git "$checkout/README.md" --git "file://$scratch/nmt.git"

#!/usr/bin/env bash
# No import points to a higher layer, no files or folders form a circle, and the core leaves the system to `os`.
set -euo pipefail

# Debian packages: python3
export PYTHONDONTWRITEBYTECODE=1
python3 -m unittest discover --quiet --start-directory .ci/layers
python3 .ci/layers/check.py

# The command does not link the allocator, and the model has no crate by which to make system calls.
uses() { cargo tree --locked --all-features --edges normal,no-proc-macro --prefix none --package "$1" | cut -d' ' -f1; }
command=$(uses nmt-cli)
model=$(uses nmt-model)
if grep -x nmt <<<"$command" || grep -xE 'libc|nix|rustix|nmt-system' <<<"$model"; then
    echo "A crate depends on this, and must not." >&2
    exit 1
fi

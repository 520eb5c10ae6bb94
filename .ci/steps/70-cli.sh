#!/bin/bash
# The tests of the recorder and the command that need root or outside tools, and the sampler's tests
# in the default build.
set -euo pipefail

apt-get install -y --no-install-recommends chromium golang-go mount tmux util-linux
cargo test --all-features --test sampler -- --ignored
cargo test --test sampler

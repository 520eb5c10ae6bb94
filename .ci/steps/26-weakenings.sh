#!/usr/bin/env bash
# Each weakening that the loom models must catch still applies. loom-tests/weaken.py runs them.
set -euo pipefail

# Debian packages: python3
python3 loom-tests/weaken.py --check

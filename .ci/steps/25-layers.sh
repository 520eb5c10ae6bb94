#!/usr/bin/env bash
# No import points to a higher layer, no folders form a circle, and the core leaves the system to `os`.
set -euo pipefail

# Debian packages: python3
export PYTHONDONTWRITEBYTECODE=1
python3 -m unittest discover --quiet --start-directory .ci/layers
python3 .ci/layers/check.py src

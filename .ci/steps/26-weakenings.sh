#!/usr/bin/env bash
# Each loom model fails under its weakenings. They are made in a copy of the source, whose build
# shares its dependencies with 10-tests.sh.
# Lane: tests
set -euo pipefail

# Debian packages: python3
python3 loom-tests/weaken.py

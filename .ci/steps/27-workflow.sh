#!/usr/bin/env bash
# GitHub's workflow is well formed. The gate cannot run it.
set -euo pipefail

prefix=$PWD/target/actionlint
[[ -x $prefix/bin/actionlint ]] || micromamba create -q -y -p "$prefix" -c conda-forge actionlint=1.7
"$prefix/bin/actionlint" -verbose .github/workflows/*.yml

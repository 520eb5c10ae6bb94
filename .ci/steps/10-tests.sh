#!/usr/bin/env bash
# The README's test command, and the tests of the features.
# Lane: tests
set -euo pipefail

cargo test --workspace
# These six would take the line above past five minutes.
cargo test --workspace --test faults --test models -- --ignored syscalls:: budgets::
# With nmt among the packages, this shares the next line's build.
cargo test --all-features --lib --package=nmt{,-model,-system,-cli}
# The sweep of failing system calls has run above, and the forks run again in 85-faults.sh.
cargo test --all-features -- --skip syscalls:: --skip forks::
# `malloc` leaves these out of the run above.
cargo test --features hardened --test heap
cargo test --no-default-features --features monitor --test sampler profiling_says

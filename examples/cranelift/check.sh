#!/usr/bin/env bash
# Checks that perf, gdb, the heap profile and the report all show the example's generated code.
# It needs perf, gdb and objdump.
set -euo pipefail
cd "$(dirname "$0")"

cargo fmt --check
cargo build
program=$(realpath "${CARGO_TARGET_DIR:-target}/debug/nmt-cranelift")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# perf keeps a copy of each injected file under the home folder.
export HOME=$scratch

# shows FILE PATTERN...: each pattern matches a line of the file.
shows() {
    local file=$1 pattern
    shift
    for pattern; do
        grep -Em1 -- "$pattern" "$file" || { cat "$file"; echo "no $pattern in $file"; exit 1; }
    done
}

perf record -q -k mono -e cpu-clock:u --no-buildid-cache -o raw.data "$program" >report.txt
shows report.txt " $((3 * $(getconf PAGESIZE) / 1024))\.0 KiB +16\.0 MiB +code$" '^32\.0 MiB .* objects$'
shows heap.folded 'main;.*;toy_fill_table;toy_fill_row;nmt_cranelift::allocate'

perf inject --jit -i raw.data -o perf.data
perf report --stdio >samples.txt
shows samples.txt 'jitted-.* toy_spin'
perf annotate --stdio toy_spin >annotated.txt
shows annotated.txt 'toy_spin = idle' 'call|blr'

gdb --batch --nx -ex 'set breakpoint pending on' -ex 'break toy_fill_row' -ex run -ex bt "$program" >gdb.txt
shows gdb.txt '^#0 .* toy_fill_row ' '^#1 .* toy_fill_table ' '^#[0-9]+ .* nmt_cranelift::main'

#!/usr/bin/env bash
# Writes recordings/, with the release's own source. It has been run, and its files stay as they are.
set -euo pipefail

cd "$(dirname "$0")"
source ../source.sh
build_with_release 0.2.0
nmt=$bin/nmt

rm -rf recordings
mkdir recordings
cd recordings
ulimit -c 0
NMT_BUDGET_HARD=misspelt=1G "$bin/user" record aborted.nmt || (($? == 134))

NMT_RECORD=killed.nmt NMT_PROFILE=on "$bin/user" wait < <(sleep 6) &
sleep 1
"$nmt" record $! --output outside.nmt --for 2s
kill -KILL $!

# Whoever opens them later has only the names that they hold.
rm "$bin/user"
# The C library's frames have names only on a machine with the same file, so they are left out.
# `nmt record` stores no names at all.
portable='
import json, sys
printed = json.load(sys.stdin)
estimates = printed.get("estimates") or {"sites": []}
for site in estimates["sites"]:
    site["stack"] = [name for name in site["stack"] if name.startswith(("user_", "jit_"))]
if "outside" in sys.argv[1]:
    printed["estimates"] = {key: estimates[key] for key in ("profile", "bytes")}
print(json.dumps([sys.argv[1], printed], separators=(",", ":"), ensure_ascii=False))'
for arguments in 'summary aborted.nmt --json' 'summary aborted.nmt --json --at peak' \
    'summary aborted.nmt --json --at 4s' 'diff aborted.nmt --json' 'trace aborted.nmt' \
    'summary killed.nmt --json' 'summary outside.nmt --json'; do
    "$nmt" $arguments | python3 -c "$portable" "$arguments"
done >printed.jsonl

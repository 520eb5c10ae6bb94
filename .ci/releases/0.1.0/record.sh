#!/usr/bin/env bash
# Writes recordings/, with the release's own source. It has been run, and its files stay as they are.
set -euo pipefail

cd "$(dirname "$0")"
source ../source.sh
build_with_release 0.1.0
nmt=$bin/nmt

rm -rf recordings
mkdir recordings
cd recordings
ulimit -c 0
"$bin/user" record aborted.nmt || (($? == 134))
NMT_RECORD=stopped.nmt "$bin/user"

"$nmt" pprof aborted.nmt --output aborted.pb.gz
for arguments in 'summary aborted.nmt --json' 'summary aborted.nmt --json --at peak' \
    'summary stopped.nmt --json' 'diff aborted.nmt --json --by blocks' \
    'diff stopped.nmt aborted.nmt --json' 'trace aborted.nmt'; do
    echo "[\"$arguments\",$("$nmt" $arguments | sed 's/^ *//' | tr -d '\n')]"
done >printed.jsonl

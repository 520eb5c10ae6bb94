#!/usr/bin/env python3
"""Checks that each loom model fails under the weakenings that weakenings.toml lists for it.

A copy of the source gets all the weakenings, each behind a switch, so that one build serves them all.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
COPY = ROOT / "target" / "weakened"
# These say that a model could not run as it should, and not that it found a fault.
MISHAPS = ("share nothing", "is too small for this model", "always seized, or never")


def locate(edit):
    """The start and end of the marked expression in its file, or None unless its text is there once."""
    before, marked, after = re.split("[«»]", edit["text"])
    file, whole = ROOT / edit["file"], before + marked + after
    source = file.read_text() if file.exists() else ""
    if source.count(whole) != 1:
        return None
    start = source.index(whole) + len(before)
    return start, start + len(marked)


def table_faults(table):
    claimed = set()
    for file in (HERE / "tests" / "models").glob("*.rs"):
        names = re.findall(r"/// Fails if .*\n(?:///.*\n)*#\[test\]\n(?:#.*\n)?fn (\w+)", file.read_text())
        claimed.update(f"{file.stem}::{name}" for name in names)
    listed = {model for weakening in table.values() for model in weakening["models"]}
    yield from (f"{model} has no weakening in the table" for model in sorted(claimed - listed))
    yield from (f"{model} is no model that names a weakening" for model in sorted(listed - claimed))
    for name, weakening in table.items():
        for edit in weakening["edits"]:
            if not locate(edit):
                yield f"{name}: {edit['file']} does not have this text once: {edit['text']!r}"


def copy_source():
    """Copies what git would commit. Other builds make and remove files in the tree meanwhile."""
    shutil.rmtree(COPY, ignore_errors=True)
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1]:
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(ROOT / name, COPY / name)


def build(table):
    """Builds the models on the weakened copy, and returns the path of their program."""
    copy_source()
    insertions = defaultdict(list)
    for number, weakening in enumerate(table.values()):
        for edit in weakening["edits"]:
            start, end = locate(edit)
            weak = f"use crate::os::atomic::Ordering::*; {edit['with']}"
            switch = f"(if crate::os::model::is_weakened({number}) {{ {weak} }} else {{ "
            # Of two that start together, the longer is the outer one.
            insertions[edit["file"]] += [(start, -end, switch), (end, 0, " })")]
    for file, places in insertions.items():
        source = (ROOT / file).read_text()
        for place, _, text in sorted(places, reverse=True):
            source = source[:place] + text + source[place:]
        (COPY / file).write_text(source)
    with open(COPY / "loom-tests" / "Cargo.toml", "a") as manifest:
        manifest.write('\n[lints.rust.warnings]\nlevel = "allow"\n')
    # With `--workspace` the dependencies are those that the README's tests have built. The other setting
    # gives this build files of its own, so that it does not replace that of the real models.
    command = ["cargo", "test", "--workspace", "--test", "models", "--no-run"]
    command += ["--config", "profile.dev.package.nmt-loom.debug=false"]
    command += ["--target-dir", ROOT / "target", "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=COPY, stdout=subprocess.PIPE, check=True).stdout
    artifacts = map(json.loads, output.splitlines())
    return next(it["executable"] for it in artifacts if it.get("executable") and it["target"]["name"] == "models")


def run(program, number, model, seconds, **settings):
    """Whether the model fails under the weakening, and what it says."""
    environment = {**os.environ, **settings, "LOOM_WEAKENING": str(number), "RUST_BACKTRACE": "0"}
    command = [program, "--exact", model, "--include-ignored", "--nocapture"]

    def limit():
        # The limit is on CPU time, so that a busy machine does not change the outcome.
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # The timeout is only for a model that sleeps for ever.
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, preexec_fn=limit, timeout=20 * seconds
    )
    if result.returncode in (-signal.SIGXCPU, -signal.SIGKILL):
        return False, f"no result in {seconds} s of CPU time"
    if result.returncode == 0:
        return False, "the model passes"
    lines = (line for line in result.stderr.splitlines() if line and "panicked at" not in line)
    reason = next(lines, f"exit status {result.returncode}")
    return not any(mishap in reason for mishap in MISHAPS), reason


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="parts of the names of weakenings or models")
    parser.add_argument("--check", action="store_true", help="only check that the table applies")
    parser.add_argument("--timeout", type=int, default=30, help="seconds of CPU time for each search")
    options = parser.parse_args()
    table = tomllib.loads((HERE / "weakenings.toml").read_text())
    if faults := list(table_faults(table)):
        sys.exit("\n".join(faults))
    if options.check:
        return print(f"all {len(table)} weakenings apply")
    chosen = [
        (number, name, model)
        for number, (name, weakening) in enumerate(table.items())
        for model in weakening["models"]
        if any(part in name or part in model for part in options.filters or [""])
    ]
    if not chosen:
        sys.exit("no weakening or model has such a name")
    program, missed = build(table), 0
    for number, name, model in chosen:
        # A weakening widens the search, and most faults show much sooner in a shallow one.
        is_caught, reason = run(program, number, model, options.timeout, LOOM_MAX_PREEMPTIONS="1")
        if not is_caught:
            is_caught, reason = run(program, number, model, options.timeout)
        missed += not is_caught
        print(f"{'caught' if is_caught else 'MISSED'} {name} in {model}: {reason[:100]}", flush=True)
    print(f"{len(chosen) - missed} caught, {missed} missed")
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()

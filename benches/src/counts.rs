//! Instructions per operation on the fast paths, and their recorded limits.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo;
use crate::verdict::{self, Verdict};

/// The most instructions that nmt may take per operation, loop included, on x86-64. Lower a limit
/// when its path gets shorter. Each leaves about one instruction for changes in the compiler.
const LIMITS: [(&str, f64); 11] = [
    ("single", 81.0),
    ("batch", 93.5),
    ("random", 117.5),
    ("tagged", 212.5),
    ("transient", 205.0),
    ("tag_switch", 57.0),
    ("budgeted", 81.0),
    ("fallible", 81.5),
    ("reclaiming", 82.5),
    ("limited", 122.0),
    ("fallible_each", 122.5),
];
/// The same with the feature `hardened`.
const HARDENED_LIMITS: [(&str, f64); 2] = [("single", 221.0), ("batch", 229.5)];

/// Instructions per operation, by benchmark function.
pub struct Counts {
    nmt: HashMap<String, f64>,
    mimalloc: HashMap<String, f64>,
}

impl Counts {
    pub fn targets(&self) -> [Verdict; 2] {
        let pair = |counts: &HashMap<String, f64>| counts["single"].midpoint(counts["batch"]);
        let what = "instructions to allocate and free, against mimalloc's";
        [
            Verdict::at_most(what, pair(&self.nmt), pair(&self.mimalloc), ""),
            Verdict::at_most(
                "instructions to enter and leave a tag",
                self.nmt["tag_switch"],
                40.0,
                "",
            ),
        ]
    }
}

pub fn command() -> Result<()> {
    let counts = measure()?;
    let mut verdicts = Vec::new();
    for (name, limit) in LIMITS {
        let what = format!("{name} on nmt, against its recorded limit");
        verdicts.push(Verdict::at_most(what, counts.nmt[name], limit, ""));
        if let Some(&count) = counts.mimalloc.get(name) {
            verdicts.push(Verdict::note(format!("{name} on mimalloc"), count, ""));
        }
    }
    let hardened = count("on_nmt", "counts/hardened")?;
    for (name, limit) in HARDENED_LIMITS {
        let what = format!("{name} on hardened nmt, against its recorded limit");
        verdicts.push(Verdict::at_most(what, hardened[name], limit, ""));
    }
    let passed_a_limit = verdicts.iter().any(Verdict::is_missed);
    verdicts.extend(counts.targets());
    print!("\nInstructions per operation, loop included:\n\n{}", verdict::render(&verdicts));
    ensure!(
        !passed_a_limit,
        "a fast path is past its limit, which is recorded in benches/{}",
        file!()
    );
    Ok(())
}

pub fn measure() -> Result<Counts> {
    cargo::output(Command::new("valgrind").arg("--version")).context("install valgrind")?;
    Ok(Counts { nmt: count("on_nmt", "")?, mimalloc: count("on_mimalloc", "")? })
}

fn count(bench: &str, features: &str) -> Result<HashMap<String, f64>> {
    let args = ["--features", features, "--bench", bench, "--", "--output-format=json"];
    let summaries = cargo::output(cargo::command("bench").args(args))
        .context("this needs `cargo install iai-callgrind-runner --version 0.16.1`")?;
    cargo::json_lines(&summaries)
        .map(|summary| per_operation(&summary).with_context(|| format!("no count in {summary}")))
        .collect()
}

/// Each benchmark's id says how many operations it makes, as in `times_100000`.
fn per_operation(summary: &Value) -> Option<(String, f64)> {
    let operations: f64 = summary["id"].as_str()?.strip_prefix("times_")?.parse().ok()?;
    let metrics = summary.pointer("/profiles/0/summaries/total/summary/Callgrind/Ir/metrics")?;
    // The first of `Both` is this run's count and the second the previous run's.
    let count = metrics.pointer("/Both/0/Int").or(metrics.pointer("/Left/Int"))?.as_f64()?;
    Some((summary["function_name"].as_str()?.to_owned(), count / operations))
}

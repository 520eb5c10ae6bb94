//! Building the other binaries, and running them.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// A set of workloads, with a binary for each contender.
#[derive(Clone, Copy)]
pub enum Suite {
    /// `workloads`, in this workspace.
    Loops,
    /// `apps`, in a workspace of its own.
    Apps,
}

/// A cargo command on the whole workspace. Naming single packages would resolve the shared crates'
/// features differently each time, and compile them again.
pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args([subcommand, "--workspace"]);
    command
}

/// Builds binaries as an ordinary `--release` does, and returns their paths by name.
pub fn build(binaries: &[&str], features: &str) -> Result<HashMap<String, PathBuf>> {
    build_for(Suite::Loops, None, binaries, features)
}

/// The same in a suite's workspace, and for a target or else for the host.
pub fn build_for(
    suite: Suite,
    target: Option<&str>,
    binaries: &[&str],
    features: &str,
) -> Result<HashMap<String, PathBuf>> {
    let mut cargo = command("build");
    if let Suite::Apps = suite {
        // One folder for both workspaces, so that what they have in common is compiled once.
        let folder = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
        cargo.args(["--manifest-path=apps/Cargo.toml", "--target-dir"]).arg(folder);
    }
    cargo.args(target.map(|target| format!("--target={target}")));
    cargo.args(["--release", "--message-format=json-render-diagnostics", "--features", features]);
    cargo.args(binaries.iter().flat_map(|name| ["--bin", name]));
    let path = |message: Value| {
        let name = message["target"]["name"].as_str()?;
        Some((name.to_owned(), message["executable"].as_str()?.into()))
    };
    Ok(json_lines(&output(&mut cargo)?).filter_map(path).collect())
}

/// The lines of `text` that are JSON.
pub fn json_lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Runs a command to its end, with its messages shown, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Splits one line of a child's output at its tabs.
pub fn columns<const N: usize>(line: &str) -> Result<[&str; N]> {
    let columns: Vec<&str> = line.split('\t').collect();
    columns.try_into().ok().with_context(|| format!("expected {N} columns in {line:?}"))
}

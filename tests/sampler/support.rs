//! Runs parts of tests as programs of their own.

#[cfg(feature = "cli")]
use std::ffi::OsStr;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nmt::Tag;
use nmt::sampler::{Config, Recorder, Sampler};

pub use crate::common::child::{again, alone, program};
pub use crate::common::process::{forked, set_limit};

const READY: &str = "the child is ready";
pub const MIB: u64 = 1 << 20;

/// Gives the command's stderr.
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, stderr(&output));
    stderr(&output)
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// A child that has called [`stand_by`]. Dropping it kills it with SIGKILL.
pub struct Standing(pub Child);

impl Standing {
    pub fn start(command: &mut Command) -> Standing {
        let mut child =
            Standing(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(child.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(READY)), "the child ended early");
        child
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Tells the parent that the child is ready, and waits until stdin is closed.
pub fn stand_by() {
    println!("{READY}");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

/// Polls until `probe` gives something. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A touched block under `tag`.
#[inline(never)]
pub fn hold(tag: &str, bytes: u64) -> Vec<u8> {
    Tag::named(tag).unwrap().scope(|| black_box(vec![1; bytes as usize]))
}

/// Settings under which only `sample_now` and the start and the end take samples.
pub fn by_hand() -> Config {
    Config::new().interval(Duration::from_secs(3600))
}

pub fn record(path: impl Into<PathBuf>) -> Sampler {
    Sampler::start(by_hand().record(Recorder::new(path))).unwrap()
}

/// A recorder that is nearly always writing, or thinning its small file.
pub fn record_busily(path: impl Into<PathBuf>) -> Sampler {
    let recorder = Recorder::new(path).max_bytes(64 << 10);
    Sampler::start(Config::new().interval(Duration::from_millis(1)).record(recorder)).unwrap()
}

pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[cfg(feature = "cli")]
pub fn nmt(subcommand: &str, source: impl AsRef<OsStr>, options: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_nmt"))
        .arg(subcommand)
        .arg(source)
        .args(options)
        .output()
        .unwrap()
}

/// The output of a run of `nmt` that must succeed.
#[cfg(feature = "cli")]
#[track_caller]
pub fn text(subcommand: &str, source: impl AsRef<OsStr>, options: &[&str]) -> String {
    let output = nmt(subcommand, source, options);
    assert!(output.status.success(), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

#[cfg(feature = "cli")]
#[track_caller]
pub fn summary(source: impl AsRef<OsStr>) -> serde_json::Value {
    serde_json::from_str(&text("summary", source, &["--json"])).unwrap()
}

/// A tag's live bytes in the output of [`summary`].
#[cfg(feature = "cli")]
pub fn live(summary: &serde_json::Value, tag: &str) -> Option<u64> {
    summary["tags"].as_array()?.iter().find(|row| row["name"] == tag)?["total"]["live_bytes"]
        .as_u64()
}

/// Three samples, at 0, 1 and 2 seconds from 2026-03-01T14:05:00Z. `db/cache` has 8, 96 and 64 MiB.
#[cfg(feature = "cli")]
pub const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sampler/version-1.nmt");

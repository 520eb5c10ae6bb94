//! Children to read, and the command that reads them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::common::child;
pub use crate::scene::MIB;

pub const NMT: &str = env!("CARGO_BIN_EXE_nmt");

/// A child that is in [`crate::scene::serve`]. It is killed when this is dropped.
pub struct Served {
    pub child: Child,
    output: BufReader<ChildStdout>,
    /// It differs from the child's if that only starts the program.
    pub pid: String,
}

/// Like [`child::program`], and Yama lets the command read the child, which is its sibling.
pub fn program(body: impl FnOnce()) -> impl Fn() -> Command {
    child::program(|| {
        // SAFETY: the call takes only numbers. It fails where there is no Yama.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(libc::getppid() as u32)) };
        body();
    })
}

impl Served {
    pub fn running(body: impl FnOnce()) -> Served {
        Served::start(&mut program(body)())
    }

    pub fn start(command: &mut Command) -> Served {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut served = Served { pid: child.id().to_string(), child, output };
        served.answer();
        served
    }

    fn answer(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for line in (&mut self.output).lines().map(Result::unwrap).filter(|it| !it.is_empty()) {
            if line == "done" {
                return lines;
            }
            lines.push(line);
        }
        panic!("the child has ended: {lines:?}");
    }

    pub fn tell(&mut self, command: u8) {
        self.child.stdin.as_mut().unwrap().write_all(&[command]).unwrap();
    }

    pub fn ask(&mut self, command: u8) -> Vec<String> {
        self.tell(command);
        self.answer()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the call takes only numbers, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Waits until every thread is in one of `states`, as `/proc` spells them.
    pub fn wait_until_in(&self, states: &str) {
        let is_there = |thread: std::io::Result<std::fs::DirEntry>| {
            let stat =
                std::fs::read_to_string(thread.unwrap().path().join("stat")).unwrap_or_default();
            stat.rsplit_once(") ").is_some_and(|(_, rest)| states.contains(&rest[..1]))
        };
        eventually(|| std::fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().all(is_there));
    }

    pub fn summary(&self) -> Value {
        self.wait_until_in("STZ");
        json(&["summary", &self.pid])
    }

    /// Checks `summary` against the report that the child takes next, in every figure of every row.
    /// Only nmt's own rows are left out, which taking that report changes.
    #[track_caller]
    pub fn assert_reports(&mut self, summary: &Value) {
        let mut names = Vec::new();
        for line in self.ask(b'r').iter().filter(|line| !line.starts_with("nmt")) {
            let [name, own, total] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            for (side, usage) in [("own", own), ("total", total)] {
                let fields =
                    usage.trim_start_matches("Usage { ").trim_end_matches(" }").split(", ");
                for (key, value) in fields.map(|field| field.split_once(": ").unwrap()) {
                    if side == "total" || !key.starts_with("peak") {
                        assert_eq!(
                            tag(summary, name)[side][key].to_string(),
                            value,
                            "{name} {side} {key}"
                        );
                    }
                }
            }
            names.push(name.to_owned());
        }
        let read = list(&summary["tags"]).iter().map(|tag| tag["name"].as_str().unwrap());
        let mut read = Vec::from_iter(read.filter(|name| !name.starts_with("nmt")));
        names.sort();
        read.sort();
        assert_eq!(read, names);
    }

    /// A thread's first report publishes its counts, which may raise a peak within its slack.
    pub fn summary_after_a_report(&mut self) -> Value {
        self.ask(b'r');
        self.summary()
    }

    pub fn gcore(&self, folder: &Path) -> PathBuf {
        self.wait_until_in("S");
        let output =
            Command::new("gcore").arg("-o").arg(folder.join("core")).arg(&self.pid).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", child::text_of(&output));
        folder.join(format!("core.{}", self.pid))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn nmt(arguments: &[impl AsRef<OsStr>]) -> Output {
    Command::new(NMT).args(arguments).output().unwrap()
}

/// The stdout and stderr of a command that must succeed.
#[track_caller]
pub fn texts(arguments: &[&str]) -> (String, String) {
    let output = nmt(arguments);
    assert!(output.status.success(), "{arguments:?}: {}", child::text_of(&output));
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// The stdout of a command that must succeed with no note.
#[track_caller]
pub fn text(arguments: &[&str]) -> String {
    let (stdout, stderr) = texts(arguments);
    assert_eq!(stderr, "", "{arguments:?}");
    stdout
}

#[track_caller]
pub fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&text(&[arguments, &["--json"]].concat())).unwrap()
}

#[track_caller]
pub fn json_and_notes(arguments: &[&str]) -> (Value, String) {
    let (stdout, stderr) = texts(&[arguments, &["--json"]].concat());
    (serde_json::from_str(&stdout).unwrap(), stderr)
}

#[track_caller]
pub fn assert_fails(output: Output, words: &[&str]) {
    let text = child::text_of(&output);
    assert_eq!(output.status.code(), Some(1), "{text}");
    words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in:\n{text}"));
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

#[track_caller]
pub fn tag<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let found = list(&summary["tags"]).iter().find(|tag| tag["name"] == name);
    found.unwrap_or_else(|| panic!("no tag `{name}` in {summary:#}"))
}

/// The resident bytes of each tag and each other owner.
pub fn resident(summary: &Value) -> BTreeMap<&str, usize> {
    let rows = ["tags", "others"].into_iter().flat_map(|key| list(&summary["resident"][key]));
    rows.map(|row| (row["name"].as_str().unwrap(), number(&row["bytes"]))).collect()
}

/// The reserved, committed and resident bytes of a tag's ranges.
pub fn mapped(map: &Value, name: &str) -> [usize; 3] {
    let ranges = || list(&map["ranges"]).iter().filter(|range| range["tag"] == name);
    ["reserved_bytes", "committed_bytes", "resident_bytes"]
        .map(|key| ranges().map(|range| range[key].as_u64().unwrap_or(0) as usize).sum())
}

pub fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Another process copies it, since a descriptor for writing that leaked into a fork would stop `exec`.
pub fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg(from).arg(to).status().unwrap().success());
}

/// Builds `programs/library.c` in `folder`.
pub fn c_library(folder: &Path) -> PathBuf {
    let library = folder.join("library.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/programs/library.c");
    let arguments = ["-O2", "-shared", "-fPIC", source, "-o", path(&library)];
    assert!(Command::new("cc").args(arguments).status().unwrap().success());
    library
}

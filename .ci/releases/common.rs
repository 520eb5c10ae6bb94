//! What the tests of every release share.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const USER: &str = env!(concat!("CARGO_BIN_EXE_", env!("CARGO_PKG_NAME")));

/// Runs the command, which is built beside the user's program, in `recordings/`.
pub fn nmt(arguments: &str) -> Output {
    let mut command = Command::new(Path::new(USER).with_file_name("nmt"));
    command.current_dir("recordings").args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
pub fn stdout(arguments: &str) -> Vec<u8> {
    let output = nmt(arguments);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "nmt {arguments}: {stderr}");
    output.stdout
}

#[track_caller]
pub fn json(arguments: &str) -> Value {
    serde_json::from_slice(&stdout(arguments)).unwrap()
}

pub fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_PKG_NAME")).join(name);
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Whether the program succeeded, and all that it wrote. No variable may have been ignored.
pub fn run(variables: &[(&str, &str)]) -> (bool, String) {
    let output = Command::new(USER).envs(variables.iter().copied()).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains("is ignored"), "{text}");
    (output.status.success(), text)
}

/// Names the first thing in `old` that `new` lacks. Keys and rows may have been added.
fn lost(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().find_map(|(key, old)| {
            let Some(new) = new.get(key) else { return Some(format!(".{key} is gone")) };
            lost(old, new).map(|what| format!(".{key}{what}"))
        }),
        (Value::Array(old), Value::Array(new)) => {
            let mut rest = new.iter();
            let row = old.iter().find(|old| !rest.any(|new| lost(old, new).is_none()))?;
            Some(format!(" lacks, or has out of order, {row}"))
        }
        _ => (old != new).then(|| format!(" was {old}, and is {new}")),
    }
}

#[test]
fn the_recordings_give_all_that_the_release_printed() {
    let printed = std::fs::read_to_string("recordings/printed.jsonl").unwrap();
    assert!(!printed.is_empty());
    for line in printed.lines() {
        let (arguments, old): (String, Value) = serde_json::from_str(line).unwrap();
        if let Some(what) = lost(&old, &json(&arguments)) {
            panic!("nmt {arguments}: {what}");
        }
    }
}

//! What the release promised that a compiler cannot check.

mod command;
mod environment;
mod names;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

const USER: &str = env!("CARGO_BIN_EXE_user");

/// Runs the command, which is built beside the user's program, in `recordings/`.
fn nmt(arguments: &str) -> Output {
    let mut command = Command::new(Path::new(USER).with_file_name("nmt"));
    command.current_dir("recordings").args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
fn stdout(arguments: &str) -> Vec<u8> {
    let output = nmt(arguments);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "nmt {arguments}: {stderr}");
    output.stdout
}

#[track_caller]
fn json(arguments: &str) -> Value {
    serde_json::from_slice(&stdout(arguments)).unwrap()
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("user").join(name);
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

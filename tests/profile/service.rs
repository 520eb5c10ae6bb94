//! Builds `fixtures/service.rs` as its author would, runs it, and asks the command about it.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

use crate::support::{Profile, fixture, run};

/// Flags for the service's own crate. Its dependencies are built once, with cargo's defaults.
pub const PLAIN: &[&str] = &[];
pub const DEBUG: &[&str] = &["-Cstrip=none", "-Cdebuginfo=limited"];

pub fn package() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("service")
}

/// Builds it with further `flags`, unless another test has, and copies it to `folder`.
pub fn build(flags: &[&str], folder: &Path) -> PathBuf {
    static BUILT: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let (mut built, key) = (BUILT.lock().unwrap_or_else(PoisonError::into_inner), flags.join(" "));
    let known = built.iter().position(|it| *it == key);
    let kept = package().join(format!("build-{}", known.unwrap_or(built.len())));
    if known.is_none() {
        fs::create_dir_all(&kept).unwrap();
        copy_with_package(&compile(flags), &kept, flags);
        built.push(key);
    }
    copy_with_package(&kept.join("my-service"), folder, flags)
}

fn compile(flags: &[&str]) -> PathBuf {
    let (root, package) = (env!("CARGO_MANIFEST_DIR"), package());
    let manifest = format!(
        "package = {{ name = 'my-service', edition = '2024' }}\n\
         bin = [{{ name = 'my-service', path = {:?} }}]\n\
         [dependencies]\n\
         nmt = {{ path = {root:?}, features = ['malloc'] }}\n\
         axum = {{ version = '0.8', default-features = false, features = ['http1', 'tokio'] }}\n\
         tokio = {{ version = '1', features = ['rt-multi-thread', 'sync'] }}\n\
         bytes = '1'\n\
         indexmap = '2'\n\
         serde_json = '1'\n\
         [workspace]\n",
        fixture("service.rs"),
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(Path::new(root).join("Cargo.lock"), package.join("Cargo.lock")).unwrap();

    let (object, library) = (package.join("ledger.o"), package.join("libjournal.so"));
    for (name, kind, output) in [("ledger", "-c", &object), ("journal", "-shared", &library)] {
        // A service that is running has the library mapped.
        if !output.exists() {
            let mut cc = Command::new("cc");
            cc.args([format!("-DOPEN={name}_open"), format!("-DGROW=grow_{name}")]);
            run(cc.args(["-fPIC", "-O2", kind]).arg(fixture("ledger.c")).arg("-o").arg(output));
        }
    }

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustc", "--release", "--target-dir", "target", "--"]).args(flags);
    cargo.args([object, library].map(|path| format!("-Clink-arg={}", path.display())));
    run(cargo.current_dir(&package).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS"));
    package.join("target/release/my-service")
}

fn copy_with_package(built: &Path, folder: &Path, flags: &[&str]) -> PathBuf {
    let copy = folder.join("my-service");
    copy_program(built, &copy);
    if flags.contains(&"-Csplit-debuginfo=packed") {
        fs::copy(built.with_extension("dwp"), copy.with_extension("dwp")).unwrap();
    }
    copy
}

/// Another process copies it, since a descriptor for writing that leaked into a fork would stop `exec`.
pub fn copy_program(from: &Path, to: &Path) {
    run(Command::new("cp").arg(from).arg(to));
}

/// A process that samples, and has said `ready`. It is killed when this is dropped.
pub struct Target {
    child: Child,
    pub pid: String,
}

impl Target {
    pub fn start(command: &mut Command) -> Target {
        command.env("NMT_PROFILE", "4K").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("ready")), "{command:?} has ended");
        Target { pid: child.id().to_string(), child }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn nmt(command: &str, source: impl AsRef<OsStr>, options: &[&dyn AsRef<OsStr>]) -> Output {
    let mut nmt = Command::new(env!("CARGO_BIN_EXE_nmt"));
    nmt.arg(command).arg(source).args(options).output().unwrap()
}

/// What `nmt pprof` writes, and its notes.
#[track_caller]
pub fn pprof(source: impl AsRef<OsStr>, options: &[&dyn AsRef<OsStr>]) -> (Profile, String) {
    let output = nmt("pprof", source, options);
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    (Profile::decode(&output.stdout), notes)
}

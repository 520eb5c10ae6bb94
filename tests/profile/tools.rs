//! A release build's profile, opened with the real pprof.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Profile, assert_stack, fixture, run};

/// Builds `fixtures/program.rs` as a package of its own, with cargo's defaults.
fn build_release() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("profiled");
    fs::create_dir_all(&package).unwrap();
    let manifest = format!(
        "package = {{ name = 'program', edition = '2024' }}\n\
         bin = [{{ name = 'program', path = {:?} }}]\n\
         dependencies.nmt = {{ path = {root:?}, features = ['profile'] }}\n\
         [workspace]\n",
        fixture("program.rs"),
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    // The service has most of the same dependencies.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("service/target");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir"]).arg(&target).current_dir(&package);
    run(cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS"));
    target.join("release/program")
}

fn pprof(options: &[&str], files: &[&Path]) -> String {
    run(Command::new("go").args(["tool", "pprof"]).args(options).args(files))
}

/// The function on the first row of `-top`.
fn top(options: &[&str], files: &[&Path]) -> String {
    let table = pprof(&[&["-top"], options].concat(), files);
    let row = table.lines().skip_while(|line| !line.contains("flat%")).nth(1);
    row.and_then(|row| row.split_whitespace().nth(5)).expect(&table).to_owned()
}

#[test]
#[ignore = "needs go and binutils, and makes a release build"]
fn pprof_finds_the_expected_functions_in_a_plain_release_build() {
    let (program, folder) = (build_release(), tempfile::tempdir().unwrap());
    let file = &folder.path().join("heap.pb.gz");
    let folded = run(Command::new(&program).arg(file));

    let unaided = "-symbolize=none";
    assert_eq!(top(&[unaided], &[file]), "program::read_rows");
    assert_eq!(top(&[], &[file]), "program::read_rows");
    assert_eq!(top(&[unaided, "-sample_index=alloc_space"], &[file]), "program::churn");
    let of_index = [unaided, "-sample_index=alloc_space", "-tagfocus=tag=index"];
    assert_eq!(top(&of_index, &[file]), "program::read_rows");
    assert!(folded.contains(";program::build_index;program::read_rows "), "{folded}");

    let profile = Profile::decode(&fs::read(file).unwrap());
    for sample in profile.under("index") {
        let outwards = ["program::read_rows", "program::build_index", "program::main", "_start"];
        assert_stack(&sample.stack, &outwards);
    }
    assert_stack(profile.stack("scratch"), &["program::churn", "thread_start"]);

    let notes = run(Command::new("readelf").arg("--notes").arg(&program));
    let build_id = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
    assert!(pprof(&["-raw"], &[file]).contains(&format!("{} {build_id}", program.display())));

    // What ships is often stripped. The build id then leads to the copy that has the names.
    let stripped = folder.path().join("stripped");
    run(Command::new("strip").arg(&program).arg("-o").arg(&stripped));
    assert!(run(Command::new(&stripped).arg(file)).contains(";stripped+0x"));
    let unnamed = format!("{} {build_id} \n", stripped.display());
    assert!(pprof(&["-raw", unaided], &[file]).contains(&unnamed));
}

//! Where the command finds the names of a release build.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::service::{DEBUG, PLAIN, Target, build, copy_program, nmt, package, pprof};
use crate::support::run;

#[derive(Debug, PartialEq)]
enum Names {
    None,
    Functions,
    AlsoInlined,
}

/// How much is named, and the notes. Names are said to be missing if and only if they are.
#[track_caller]
fn names_and_notes(source: impl AsRef<OsStr>, symbols: &[&Path]) -> (Names, String) {
    let options = symbols.iter().flat_map(|path| [&"--symbols" as &dyn AsRef<OsStr>, path]);
    let (profile, notes) = pprof(source, &Vec::from_iter(options));
    let holds = |function| profile.in_use(function) >= 2 << 20;
    let names = match ["my_service::inlined_away", "my_service::has_one_inlined"].map(holds) {
        [true, false] => Names::AlsoInlined,
        [false, true] => Names::Functions,
        _ => Names::None,
    };
    assert_eq!(notes.contains("no names for"), names == Names::None, "{notes}");
    (names, notes)
}

#[track_caller]
fn names(source: impl AsRef<OsStr>, symbols: &[&Path]) -> Names {
    names_and_notes(source, symbols).0
}

fn objcopy(options: &[&str], from: &Path, to: PathBuf) -> PathBuf {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    run(Command::new("objcopy").args(options).arg(from).arg(&to));
    to
}

fn build_id(file: &Path) -> String {
    let notes = run(Command::new("readelf").arg("--notes").arg(file));
    notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap().into()
}

fn gcore(target: &Target, folder: &Path) -> PathBuf {
    run(Command::new("gcore").arg("-o").arg(folder.join("core")).arg(&target.pid));
    folder.join(format!("core.{}", target.pid))
}

#[test]
#[ignore = "needs binutils, and makes release builds"]
fn a_stripped_binary_is_named_by_any_file_with_its_build_id_and_by_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let other = objcopy(&[], &build(PLAIN, folder.path()), at("other/my-service"));
    let full = build(DEBUG, folder.path());
    let stripped = objcopy(&["--strip-all"], &full, at("bin/my-service"));
    let target = Target::start(&mut Command::new(&stripped));

    let (found, notes) = names_and_notes(&target.pid, &[&other]);
    let missing = format!("{} (build id {}): it is stripped", stripped.display(), build_id(&full));
    assert!(found == Names::None && notes.contains(&missing), "{notes}");
    assert!(notes.contains("--symbols") && notes.contains(&build_id(&other)), "{notes}");

    assert_eq!(names(&target.pid, &[&other, &full]), Names::AlsoInlined);
    let without_lines = objcopy(&["--strip-debug"], &full, at("table"));
    assert_eq!(names(&target.pid, &[&without_lines]), Names::Functions);
    for format in ["none", "zlib", "zlib-gnu", "zstd"] {
        let options = ["--only-keep-debug", &format!("--compress-debug-sections={format}")];
        objcopy(&options, &full, at(format).join("deep/down/any name"));
        fs::write(at(format).join("notes.txt"), "no program").unwrap();
        assert_eq!(names(&target.pid, &[&at(format)]), Names::AlsoInlined, "{format}");
    }
}

#[test]
#[ignore = "needs binutils, and makes release builds"]
fn a_debug_link_is_followed_unless_it_leads_to_another_build() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let full = build(DEBUG, folder.path());
    let debug = objcopy(&["--only-keep-debug"], &full, at("bin/.debug/service.debug"));
    let link = format!("--add-gnu-debuglink={}", debug.display());
    let stripped = objcopy(&["--strip-all", &link], &full, at("bin/my-service"));
    let target = Target::start(&mut Command::new(&stripped));
    assert_eq!(names(&target.pid, &[]), Names::AlsoInlined);
    copy_program(&build(PLAIN, folder.path()), &debug);
    assert_eq!(names(&target.pid, &[]), Names::None);
}

#[test]
#[ignore = "makes a release build"]
fn units_of_split_debug_information_are_found_where_they_were_built_or_given() {
    let folder = tempfile::tempdir().unwrap();
    let built_in = folder.path().join("build");
    let remap = format!("--remap-path-prefix={}={}", package().display(), built_in.display());
    let program = build(&[DEBUG, &["-Csplit-debuginfo=unpacked", &remap]].concat(), folder.path());
    let target = Target::start(&mut Command::new(&program));
    assert_eq!(names(&target.pid, &[]), Names::Functions);
    assert_eq!(names(&target.pid, &[&package().join("target/release/deps")]), Names::AlsoInlined);
    std::os::unix::fs::symlink(package(), built_in).unwrap();
    assert_eq!(names(&target.pid, &[]), Names::AlsoInlined);
}

#[test]
#[ignore = "makes a release build"]
fn a_package_of_split_debug_information_is_found_beside_the_program_or_given() {
    let folder = tempfile::tempdir().unwrap();
    let (beside, elsewhere) =
        (folder.path().join("my-service.dwp"), folder.path().join("other.dwp"));
    let program = build(&[DEBUG, &["-Csplit-debuginfo=packed"]].concat(), folder.path());
    let target = Target::start(&mut Command::new(&program));
    assert_eq!(names(&target.pid, &[]), Names::AlsoInlined);
    fs::rename(beside, &elsewhere).unwrap();
    assert_eq!(names(&target.pid, &[]), Names::Functions);
    assert_eq!(names(&target.pid, &[&elsewhere]), Names::AlsoInlined);
}

#[test]
#[ignore = "needs binutils and gcore, and makes release builds"]
fn a_core_and_a_recording_are_named_after_their_program_has_been_upgraded() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let program = build(DEBUG, folder.path());
    let debug = objcopy(&["--only-keep-debug"], &program, at("kept/service.debug"));
    let target = Target::start(&mut Command::new(&program));
    let (core, recording) = (gcore(&target, folder.path()), at("run.nmt"));
    assert!(nmt("record", &target.pid, &[&"--for", &"1ms", &"-o", &recording]).status.success());
    drop(target);
    for source in [&core, &recording] {
        assert_eq!(names(source, &[]), Names::AlsoInlined);
    }
    build(PLAIN, folder.path());
    for source in [&core, &recording] {
        let (found, notes) = names_and_notes(source, &[]);
        assert!(found == Names::None && notes.contains(&build_id(&debug)), "{notes}");
        // This file has no code, and so does not say at which offset that was.
        assert_eq!(names(source, &[&debug]), Names::AlsoInlined);
    }
}

#[test]
#[ignore = "needs root, binutils and unshare, and makes a release build"]
fn files_are_found_inside_a_container() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let full = build(DEBUG, folder.path());
    let debug = objcopy(&["--only-keep-debug"], &full, at("image/store/service.debug"));
    let link = format!("--add-gnu-debuglink={}", debug.display());
    objcopy(&["--strip-all", &link], &full, at("image/my-service"));
    // Only the container has anything under `app`. Its first candidate is a pipe, and its second an
    // absolute link, which has to be followed inside.
    let script = r#"mkdir "$0/app" && mount -t tmpfs none "$0/app" && mv "$0"/image/* "$0/app" &&
        cd "$0/app" && mkfifo service.debug && mkdir .debug &&
        ln -s "$0/app/store/service.debug" .debug/ && exec ./my-service"#;
    let mut unshare = Command::new("unshare");
    let target = Target::start(unshare.args(["--mount", "sh", "-c", script]).arg(folder.path()));
    assert!(!at("app/my-service").exists());
    assert_eq!(names(&target.pid, &[]), Names::AlsoInlined);
}

#[test]
#[ignore = "needs binutils, and makes a release build"]
fn without_a_build_id_only_the_running_file_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let options = ["--remove-section=.note.gnu.build-id"];
    let program = objcopy(&options, &build(PLAIN, folder.path()), at("bin/my-service"));
    let target = Target::start(&mut Command::new(&program));
    assert_eq!(names(&target.pid, &[]), Names::Functions);
    let recording = at("run.nmt");
    assert!(nmt("record", &target.pid, &[&"--for", &"1ms", &"-o", &recording]).status.success());
    let (found, notes) = names_and_notes(&recording, &[&program]);
    assert!(found == Names::None && notes.contains("--build-id"), "{notes}");
}

#[test]
#[ignore = "needs go, and makes a release build"]
fn pprof_selects_by_thread_and_by_age() {
    let folder = tempfile::tempdir().unwrap();
    let target = Target::start(&mut Command::new(build(PLAIN, folder.path())));
    let file = folder.path().join("heap.pb.gz");
    let top = |filter: &str| {
        run(Command::new("go").args(["tool", "pprof", "-top", "-unit=MB", filter]).arg(&file))
    };
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(nmt("pprof", &target.pid, &[&"-o", &file]).status.success());
    let of_loader = top("-tagfocus=thread=loader");
    assert!(
        of_loader.contains("accounting for 10") && !of_loader.contains("fill_map"),
        "{of_loader}"
    );
    assert!(top("-tagfocus=age=1s:").contains("my_service::fill_map"));
    assert!(!top("-tagfocus=age=1hour:").contains("my_service::fill_map"));
    assert!(nmt("pprof", &target.pid, &[&"--at", &"peak", &"-o", &file]).status.success());
    assert!(top("-symbolize=none").contains("my_service::fill_map"));
}

//! Where the recorder writes, and what it leaves alone.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nmt::sampler::{Recorder, Sampler};
use rustix::process::Resource;

use crate::support::*;

const NOBODY: u32 = 65534;

fn refusal(path: &Path) -> String {
    Sampler::start(by_hand().record(Recorder::new(path))).unwrap_err().to_string()
}

fn len(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

#[test]
fn the_file_is_bounded_and_private() {
    alone(|| {
        rustix::process::umask(rustix::fs::Mode::empty());
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("made/on/demand/");
        let sampler = record_busily(&folder);
        let path = sampler.recording_path().unwrap().to_owned();
        std::env::set_current_dir("/").unwrap();
        let (mut before, mut times_thinned) = (0, 0);
        eventually(|| {
            let size = len(&path);
            assert!(size <= 64 << 10);
            times_thinned += u32::from(size < std::mem::replace(&mut before, size));
            (times_thinned == 3).then_some(())
        });
        drop(sampler);
        assert_eq!(files_in(&folder), [&*path]);
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    });
}

#[test]
fn links_and_other_files_are_left_alone() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    fs::write(at("precious"), "precious").unwrap();
    fs::create_dir(at("folder")).unwrap();
    fs::hard_link(at("precious"), at("hard")).unwrap();
    for (link, target) in [("to-file", "precious"), ("dangling", "absent"), ("to-folder", "folder")]
    {
        symlink(target, at(link)).unwrap();
        assert!(refusal(&at(link)).contains("symbolic link"));
    }
    assert!(refusal(&at("to-folder/")).contains("symbolic link"));
    assert!(refusal(&at("precious")).contains("not a recording"));
    assert!(refusal(&at("hard")).contains("not a recording"));
    assert!(refusal(&at("precious/below")).contains("Not a directory"));
    assert!(Command::new("mkfifo").arg(at("pipe")).status().unwrap().success());
    assert!(refusal(&at("pipe")).contains("neither a regular file nor a folder"));

    assert_eq!(fs::read(at("precious")).unwrap(), b"precious");
    assert!(!at("absent").exists() && files_in(at("folder")).is_empty());

    drop(record(at("to-folder/through-our-own-link.nmt")));
    assert_eq!(files_in(at("folder")).len(), 1);
}

#[test]
#[ignore = "needs root, to make files of another user"]
fn what_another_user_planted_is_left_alone() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    fs::create_dir(at("folder")).unwrap();
    symlink("folder", at("link")).unwrap();
    File::create(at("empty")).unwrap();
    for name in ["link", "empty"] {
        lchown(at(name), Some(NOBODY), None).unwrap();
        assert!(
            refusal(&if name == "link" { at("link/file") } else { at(name) })
                .contains("another user")
        );
    }
    assert!(files_in(at("folder")).is_empty() && len(&at("empty")) == 0);
}

#[test]
fn an_empty_file_is_replaced_by_a_private_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("made by mktemp");
    let held_open = File::create(&path).unwrap();
    drop(record(&path));
    assert_eq!(held_open.metadata().unwrap().len(), 0);
    assert!(len(&path) > 0 && path.metadata().unwrap().mode() & 0o077 == 0);
}

#[test]
fn a_predecessor_with_the_same_pid_is_moved_aside_and_a_live_one_is_not() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.nmt");
        let earlier =
            Vec::from_iter((0..3).map(|_| (drop(record(&path)), fs::read(&path).unwrap()).1));
        let (first, second) = (record(&path), record(&path));
        assert_eq!(first.recording_path(), Some(&*path));
        assert_ne!(second.recording_path(), Some(&*path));
        let contents = Vec::from_iter(files_in(&folder).iter().map(|path| fs::read(path).unwrap()));
        assert_eq!(contents.len(), 5);
        assert!(earlier.iter().all(|bytes| contents.contains(bytes)));
    });
}

#[test]
fn processes_that_start_together_get_a_file_each() {
    let program = program(stand_by);
    let folder = tempfile::tempdir().unwrap();
    let start = |_| {
        let mut command = program();
        command.env("NMT_RECORD", folder.path().join("app.nmt")).env("NMT_RECORD_KEEP", "0");
        std::thread::spawn(move || Standing::start(&mut command))
    };
    let starting = Vec::from_iter((0..8).map(start));
    let _children = Vec::from_iter(starting.into_iter().map(|thread| thread.join().unwrap()));
    assert_eq!(files_in(&folder).len(), 8);
}

#[test]
fn a_crash_loop_neither_fills_the_folder_nor_pushes_out_the_first_crash() {
    let program = program(stand_by);
    let folder = tempfile::tempdir().unwrap();
    let crash = || {
        drop(Standing::start(
            program().env("NMT_RECORD", folder.path()).env("NMT_RECORD_KEEP", "4"),
        ))
    };
    crash();
    let first = files_in(&folder).remove(0);
    // It stands for a long run.
    let file = File::options().append(true).open(&first).unwrap();
    file.set_modified(file.metadata().unwrap().modified().unwrap() + Duration::from_secs(2))
        .unwrap();
    std::thread::sleep(Duration::from_secs(2));
    let bystanders =
        [first.with_extension("saved.nmt"), folder.path().join("other-20260101T000000Z-1.nmt")];
    bystanders.iter().for_each(|path| _ = fs::copy(&first, path).unwrap());
    fs::copy(&first, first.with_extension("partial")).unwrap();

    (0..12).for_each(|_| crash());
    let left = files_in(&folder);
    assert_eq!(left.len(), 4 + 1 + bystanders.len(), "{left:?}");
    assert!(left.contains(&first) && bystanders.iter().all(|path| left.contains(path)));
}

#[test]
fn a_file_that_was_moved_away_does_not_take_its_name_back() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.nmt");
        let sampler =
            Sampler::start(by_hand().record(Recorder::new(&path).max_bytes(64 << 10))).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "somebody else's").unwrap();
        // With these, few samples fill the file.
        let _blocks = Vec::from_iter((0..40).map(|index| hold(&format!("moved/{index:0100}"), 1)));
        let is_new_recording =
            |file: &std::path::PathBuf| *file != path && file.extension().unwrap() == "nmt";
        eventually(|| {
            (sampler.sample_now(), files_in(&folder).into_iter().find(is_new_recording)).1
        });
        assert_eq!(fs::read(&path).unwrap(), b"somebody else's");
    });
}

/// Writes fail between `fill` and `free`.
fn outage(path: &Path, fill: impl FnOnce(), free: impl FnOnce()) {
    let sampler = record(path);
    fill();
    (0..12).for_each(|_| sampler.sample_now());
    let stuck = len(path);
    sampler.sample_now();
    assert_eq!(len(path), stuck);
    free();
    let _block = hold("afterwards", 1000);
    drop(sampler);
    assert!(len(path) > stuck);
    #[cfg(feature = "cli")]
    assert_eq!(live(&summary(path), "afterwards"), Some(1000));
}

#[test]
fn a_limit_on_file_sizes_gives_one_warning_and_no_signal() {
    let warnings = alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let limit = |bytes| move || _ = set_limit(Resource::Fsize, bytes);
        outage(&folder.path().join("app.nmt"), limit(Some(1)), limit(None));
    });
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("app.nmt") && warnings.contains("too large"), "{warnings}");
}

#[test]
#[ignore = "needs root, to mount a small file system in a namespace of its own"]
fn a_full_disk_gives_one_warning_and_recording_resumes() {
    let _ = program(|| {
        let disk = std::path::PathBuf::from(std::env::var_os("DISK").unwrap());
        let fill = || {
            fs::write(disk.join("filler"), [0; 256 << 10]).unwrap_err();
            assert!(refusal(&disk.join("second.nmt")).contains("No space"));
            assert!(!disk.join("second.nmt").exists());
        };
        outage(&disk.join("app.nmt"), fill, || fs::remove_file(disk.join("filler")).unwrap());
    });
    let disk = tempfile::tempdir().unwrap();
    let mut unshare = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=256k tmpfs "$DISK" && exec "$0" "$@""#;
    unshare.args(["--mount", "sh", "-c", script]).arg(std::env::current_exe().unwrap());
    let warnings = succeeds(again(unshare).env("DISK", disk.path()));
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("No space left"), "{warnings}");
}

fn descriptors_of(path: &Path) -> Vec<i32> {
    let mut links = files_in("/proc/self/fd");
    links.retain(|link| link.read_link().is_ok_and(|target| target == path));
    links.iter().map(|link| link.file_name().unwrap().to_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_descriptor_that_the_program_took_over_is_neither_written_nor_closed() {
    let warnings = alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let [path, own] =
            ["app.nmt", "own"].map(|name| folder.path().canonicalize().unwrap().join(name));
        let sampler = record(&path);
        let (taken, file) = (descriptors_of(&path)[0], File::create(&own).unwrap());
        // SAFETY: this is what a daemon does to descriptors that it does not know.
        assert_eq!(unsafe { libc::dup2(file.as_raw_fd(), taken) }, taken);
        let before = len(&path);
        sampler.sample_now();
        assert!(len(&path) > before, "the recording goes on");
        drop(sampler);
        assert_eq!(len(&own), 0);
        assert!(descriptors_of(&own).contains(&taken));
    });
    assert_eq!(warnings, "");
}

#[test]
fn a_forked_child_neither_holds_nor_writes_the_file() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("app.nmt");
        let _sampler = record(&path);
        let before = fs::read(&path).unwrap();
        let status = forked(|| {
            assert!(descriptors_of(&path).is_empty());
            nmt::set_budget(nmt::Budget::unlimited().fatal(MIB));
            hold("child", 64 * MIB);
        });
        assert_eq!(libc::WTERMSIG(status), libc::SIGABRT);
        assert_eq!(fs::read(&path).unwrap(), before);
    });
}

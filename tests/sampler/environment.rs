//! The `NMT_*` variables, in a program that knows nothing of them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use nmt::Tag;

use crate::support::*;

#[test]
fn the_report_is_printed_at_exit_if_asked_for() {
    let program = program(|| std::mem::forget(hold("leaky", 3 * MIB + 1)));
    for value in ["", "off", "0", "None"] {
        assert_eq!(succeeds(program().env("NMT_REPORT", value)), "");
    }
    for (value, figure) in [
        ("exit", "3.0 MiB"),
        ("\"Exit\"\r", "3.0 MiB"),
        ("on", "3.0 MiB"),
        ("exit-exact", "3145729"),
        ("EXIT_EXACT", "3145729"),
    ] {
        let report = succeeds(program().env("NMT_REPORT", value));
        assert!(
            report.lines().any(|line| line.contains("leaky") && line.contains(figure)),
            "{report}"
        );
    }
}

#[test]
fn no_thread_starts_unless_asked_for() {
    let program = program(|| {
        let is_ours = |thread: &std::path::PathBuf| {
            fs::read(thread.join("comm")).unwrap().starts_with(b"nmt")
        };
        assert!(!files_in("/proc/self/task").iter().any(is_ours));
    });
    succeeds(program().env("NMT_REPORT", "exit").env("NMT_BUDGET_SOFT", "1G"));
}

#[test]
#[ignore = "needs a kernel with transparent huge pages, and 4 KiB pages"]
fn huge_pages_are_set() {
    let program = program(|| {
        let filled: Vec<_> = (0..30).map(|_| std::hint::black_box(vec![1u8; 1 << 20])).collect();
        let unused = std::hint::black_box(Vec::<u8>::with_capacity(1 << 30));
        let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
        let flags = smaps.split(&format!("{:x}-", unused.as_ptr().addr())).nth(1).unwrap();
        let flags = flags.lines().find(|line| line.starts_with("VmFlags")).unwrap();
        eprint!("{} {}", smaps.contains(" hg"), flags.contains(" hg"));
        drop(filled);
    });
    for (value, advised) in
        [("never", "false false"), ("auto", "true false"), ("Always", "true true")]
    {
        assert_eq!(succeeds(program().env("NMT_HUGE_PAGES", value)), advised);
    }
}

#[test]
fn budgets_are_set_for_tags_and_the_process() {
    let program = program(|| {
        let (cache, other) = (Tag::named("db/cache").unwrap(), Tag::named("other").unwrap());
        let _within = cache.try_charge(3 << 28).unwrap();
        assert!(cache.over_budget() && !other.over_budget());
        let limit =
            |tag: &Tag, bytes| tag.try_charge(bytes).unwrap_err().overrun().unwrap().limit_bytes;
        assert_eq!(limit(&cache, 1 << 30), 3 << 29);
        assert_eq!(limit(&other, 4 << 30), 4 << 30);
    });
    for hard in ["4gb, db = 1.5 GiB", "4G db=1.5G", "db=1.5G;4G", "db='1.5G'\r\n4 GiB\r\n"] {
        let variables = [("NMT_BUDGET_SOFT", "db=512M"), ("NMT_BUDGET_HARD", hard)];
        assert_eq!(succeeds(program().envs(variables).env("NMT_BUDGET_FATAL", "none")), "");
    }
}

#[test]
fn a_recording_is_never_named_after_a_switch_or_what_a_shell_would_expand() {
    let program = program(|| ());
    let [here, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let run = |value| {
        succeeds(program().current_dir(&here).env("HOME", home.path()).env("NMT_RECORD", value))
    };
    for value in ["none", "NULL", "Disabled", "'never'", "~", "~/folder/", "~/file.nmt"] {
        assert_eq!(run(value), "", "{value}");
    }
    for value in ["enabled", "stderr", "-", "~root/x", "$HOME/x/", "logs/$USER/", "x-${PID}.nmt"] {
        assert!(run(value).contains("is ignored"), "{value}");
    }
    assert_eq!(files_in(&here), [""; 0].map(std::path::PathBuf::from));
    assert_eq!((files_in(&home).len(), files_in(home.path().join("folder")).len()), (3, 1));
    assert_eq!(run("./none"), "");
    assert_eq!(files_in(&here), [here.path().join("none")]);
}

#[test]
fn a_limit_on_a_misspelt_tag_is_in_the_report_and_gives_a_warning_at_exit() {
    let program = program(|| {
        drop(hold("http/export", 100));
        drop(Tag::named("gpu").unwrap().charge(1));
    });
    let limits = "htp/export=10M, http/export=10M, http=1G, gpu=1G";
    let warning = succeeds(program().env("NMT_BUDGET_FATAL", limits));
    assert_eq!(warning.lines().count(), 1, "{warning}");
    assert!(warning.contains("NMT_BUDGET_FATAL on `htp/export` had no effect"), "{warning}");
    let report = succeeds(program().env("NMT_BUDGET_SOFT", limits).env("NMT_REPORT", "exit"));
    assert!(report.contains("has never used: `htp/export`\n"), "{report}");
}

#[test]
fn a_bad_value_gives_one_line_and_the_program_runs_on() {
    let program = program(|| std::process::exit(42));
    for (name, value, hint) in [
        ("NMT_REPORT", &b"always"[..], "exit"),
        ("NMT_REPORT", b"two\nlines \x1b[31m\xff", "exit"),
        ("NMT_RECORD", b"1", "file or a folder"),
        ("NMT_RECORD", b"~ann/recordings", "no shell has expanded"),
        ("NMT_RECORD_SIZE", b"1k", "64K or more"),
        ("NMT_RECORD_KEEP", b"-1", "number"),
        ("NMT_INTERVAL", b"0", "1ms"),
        ("NMT_INTERVAL", b"fast", "250ms"),
        ("NMT_PROFILE", b"cpu", "512K"),
        ("NMT_BUDGET_FATAL", b"1,5G", "512M"),
        ("NMT_BUDGET_HARD", b"150%", "80%"),
        ("NMT_BUDGET_SOFT", b"a//b=1G", "a//b"),
        ("NMT_BUDGET", b"1G", "NMT_BUDGET_FATAL"),
        ("NMT_BUDGET_FATAL", b"untagged=10M|db=1G", "not one limit on one tag"),
        ("NMT_RECORDING", b"x", "NMT_RECORD,"),
        ("NMT_HUGEPAGES", b"never", "reads NMT_HUGE_PAGES"),
        ("NMT_PROF", b"on", "reads NMT_PROFILE"),
        ("nmt_report", b"exit", "reads NMT_REPORT"),
    ] {
        let output = program()
            .env(name, OsStr::from_bytes(value))
            .env("NMT_MODEL", "not ours")
            .output()
            .unwrap();
        let line = stderr(&output);
        assert_eq!((output.status.code(), line.lines().count()), (Some(42), 1), "{name}: {line}");
        assert!(line.contains(name) && line.contains(hint) && !line.contains('\x1b'), "{line}");
    }
}

#[test]
fn an_unwritable_path_gives_one_line_and_the_program_runs_on() {
    let program = program(|| ());
    let file = tempfile::NamedTempFile::new().unwrap();
    let line =
        succeeds(program().env("NMT_RECORD", file.path().join("below")).env("NMT_INTERVAL", "1ms"));
    assert_eq!(line.lines().count(), 1, "{line}");
    assert!(line.contains("NMT_RECORD") && line.contains("Not a directory"), "{line}");
}

#[cfg(not(feature = "sampling"))]
#[test]
fn profiling_says_which_feature_it_needs() {
    let program = program(|| ());
    assert!(succeeds(program().env("NMT_PROFILE", "on")).contains("`sampling` feature"));
}

#[test]
#[ignore = "needs root, to make a program that runs as another user"]
fn a_setuid_program_ignores_them_all() {
    let _ = program(|| drop(hold("large", 64 * MIB)));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = folder.path().join("program");
    // By another process, since a descriptor for writing that leaked into a fork would stop `exec`.
    succeeds(Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&copy));
    chown(&copy, Some(65534), None).unwrap();
    let mut command = again(Command::new(&copy));
    command.envs([("NMT_REPORT", "exit"), ("NMT_BUDGET_FATAL", "32M"), ("NMT_INTERVAL", "bad")]);
    command.env("NMT_RECORD", folder.path().join("app.nmt"));
    assert!(!command.output().unwrap().status.success(), "without the bit they count");
    fs::remove_file(folder.path().join("app.nmt")).unwrap();

    fs::set_permissions(&copy, fs::Permissions::from_mode(0o4755)).unwrap();
    assert_eq!(succeeds(&mut command), "");
    assert_eq!(files_in(&folder), [copy]);
}

//! Each environment variable has its effect on the user's program.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::common::{USER, empty_folder, json, run, stdout};

#[test]
fn reports_and_budgets() {
    for (name, value, succeeds, expected) in [
        ("NMT_REPORT", "exit", true, "8.0 MiB"),
        ("NMT_REPORT", "exit-exact", true, "8388608"),
        ("NMT_BUDGET_SOFT", "4M", true, "granted: true, over budget: true"),
        ("NMT_BUDGET_HARD", "1G, db=4M", true, "granted: false"),
        ("NMT_BUDGET_FATAL", "db=4M", false, "fatal"),
    ] {
        let (succeeded, text) = run(&[(name, value)]);
        assert!(succeeded == succeeds && text.contains(expected), "{name}={value}: {text}");
    }
}

#[test]
fn every_spelling_is_accepted() {
    for (name, values) in [
        ("NMT_REPORT", "off|0|false|no||'OFF'"),
        ("NMT_RECORD", "off"),
        ("NMT_INTERVAL", "1ms|250ms|1.5s|5min|1h30m|24h|7"),
        ("NMT_PROFILE", "on|1|true|yes|off|4096|512K"),
        ("NMT_BUDGET_SOFT", "off|512M|64mb|1.5 GiB|1T|4G, db/cache=1.5GiB"),
        ("NMT_BUDGET_HARD", "off"),
        ("NMT_BUDGET_FATAL", "off|100%"),
    ] {
        for value in values.split('|') {
            let (succeeded, text) = run(&[(name, value)]);
            assert!(
                succeeded && text.contains("true, over budget: false"),
                "{name}={value}: {text}"
            );
        }
    }
}

#[test]
fn a_recording_has_a_profile_and_keeps_so_many_before_it() {
    let folder = empty_folder("keep");
    let path = folder.to_str().unwrap();
    for _ in 0..4 {
        assert!(run(&[("NMT_RECORD", path), ("NMT_RECORD_KEEP", "1"), ("NMT_PROFILE", "on")]).0);
    }
    assert_eq!(folder.read_dir().unwrap().count(), 2);
    assert_eq!(json(&format!("summary {path} --json"))["state"], "stopped");
    assert!(!stdout(&format!("pprof {path}")).is_empty());
}

#[test]
fn a_live_recording_is_found_by_pid_and_thinned_to_its_size() {
    let file = empty_folder("live").join("live.nmt");
    let mut command = Command::new(USER);
    command.env("NMT_RECORD", &file).envs([("NMT_RECORD_SIZE", "64K"), ("NMT_INTERVAL", "1ms")]);
    let mut user =
        command.arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(user.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

    // At the default size or interval, the file would not shrink within this time.
    let mut largest = 0;
    let shrank = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        let size = file.metadata().unwrap().len();
        largest = largest.max(size);
        size < largest
    });
    assert!(shrank && largest <= 64 << 10, "{largest}");
    assert_eq!(json(&format!("summary {} --json", user.id()))["state"], "running");
    assert!(user.wait().unwrap().success());
}

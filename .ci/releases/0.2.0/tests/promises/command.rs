//! The `nmt` command, on recordings that the release wrote and on the user's running program.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::common::{USER, empty_folder, json, nmt, stdout};

#[track_caller]
fn assert_has(value: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(value.get(key).is_some(), "no {key} in {value}");
    }
}

#[track_caller]
fn assert_shows(text: &[u8], words: &[&str]) {
    let text = String::from_utf8_lossy(text);
    for word in words {
        assert!(text.contains(word), "no `{word}` in:\n{text}");
    }
}

/// Without this, the other tests could pass on recordings that hold nothing new.
#[test]
fn the_recordings_have_every_kind_of_record_that_the_release_writes() {
    let mut kinds = BTreeSet::new();
    for name in ["aborted", "killed", "outside"] {
        let bytes = fs::read(format!("recordings/{name}.nmt")).unwrap();
        let mut rest = &bytes[12..];
        while let [0xfe, 0x52, kind, 0, a, b, c, d, ..] = *rest {
            kinds.insert(kind);
            rest = &rest[24 + u32::from_le_bytes([a, b, c, d]) as usize..];
        }
    }
    assert_eq!(Vec::from_iter(kinds), [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]);
}

#[test]
fn the_recorded_stacks_keep_their_names_labels_and_history() {
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(&stdout("pprof aborted.nmt")[..])
        .read_to_end(&mut profile)
        .unwrap();
    assert_shows(&profile, &["::leak", "jit_render", "db/größe", "loader", "age", "inuse_space"]);
    assert_shows(&stdout("html aborted.nmt"), &["::leak", "db/größe"]);
    assert_shows(&stdout("summary aborted.nmt --at peak"), &["::spike", "misspelt"]);

    let verdict = json("leaks aborted.nmt --json --at end");
    assert_has(&verdict, "undecided verdict watched_seconds wait_seconds");
    let leak = &verdict["leaks"][0];
    assert!(leak["function"].as_str().unwrap().contains("::leak") && leak["tag"] == "db");
    assert_has(leak, "stack bytes bytes_per_second");
    assert_has(&leak["limit"], "name bytes seconds");
}

#[test]
fn every_command_and_flag_for_a_running_process_works() {
    let mut command = Command::new(USER);
    let mut user =
        command.arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(user.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let pid = user.id();

    let ps = json("ps --json");
    let row = ps["processes"].as_array().unwrap().iter().find(|row| row["pid"] == pid).unwrap();
    assert_has(row, "program copy rss_bytes charged_bytes largest_tag largest_tag_bytes");

    let map = json(&format!("map {pid} --json"));
    assert_has(&map, "program pid");
    assert_has(&map["ranges"][0], "start end kind tag file");
    for figures in [&map["total"], &map["ranges"][0]] {
        assert_has(figures, "reserved_bytes committed_bytes resident_bytes");
    }
    let metrics = stdout(&format!("metrics {pid} --resident"));
    assert_shows(&metrics, &["nmt_live_bytes{tag=\"db\"} 8388608", "nmt_resident_owner_bytes"]);

    for (setting, mean) in [("64K", 64 << 10), ("off", 0), ("on", 512 << 10)] {
        let state = json(&format!("profile {pid} {setting} --wait 60s --json"));
        assert!(state["mean_bytes"] == mean && state["taken_up"] == true, "{state}");
        assert_has(&state, "pid requested_mean_bytes");
    }
    let (folder, symbols) = (empty_folder("running"), format!("--symbols {USER}"));
    for arguments in [
        "ps --unit KiB".to_owned(),
        format!("profile {pid}"),
        format!("summary {pid} --copy 1 --all {symbols} --symbols ."),
        format!("diff {pid} --for 100ms"),
        format!("leaks {pid} --unit B {symbols}"),
        format!("map {pid} --unit MiB"),
        format!("pprof {pid} {symbols}"),
        format!("record {pid} --output {}/run.nmt --interval 50ms --for 100ms", folder.display()),
    ] {
        stdout(&arguments);
    }
    assert_eq!(json(&format!("summary {} --json", folder.display()))["pid"], pid);
    assert_eq!(nmt(&format!("summary {pid} --copy 2")).status.code(), Some(1));
    assert!(user.wait().unwrap().success());
}

#[test]
fn an_offset_may_stand_for_the_z_of_a_time() {
    let time = json("summary aborted.nmt --json --at 4s")["time"].as_str().unwrap().to_owned();
    let found = json(&format!("summary aborted.nmt --json --at {}", time.replace('Z', "+00:00")));
    assert_eq!(found["time"], time);
}

//! The `nmt` command, on real recordings and on the kept one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::*;

fn json(subcommand: &str, source: impl AsRef<Path>, options: &[&str]) -> Value {
    serde_json::from_str(&text(subcommand, source.as_ref(), &[options, &["--json"]].concat()))
        .unwrap()
}

#[track_caller]
fn fails(subcommand: &str, source: impl AsRef<Path>, options: &[&str], words: &[&str]) {
    let output = nmt(subcommand, source.as_ref(), options);
    let message = stderr(&output);
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn summary_shows_the_moment_and_the_unit_that_are_asked_for() {
    for (at, mebibytes) in [
        ("start", 8),
        ("peak", 96),
        ("end", 64),
        ("1.2s", 96),
        ("-2s", 8),
        ("2026-03-01T14:05:01Z", 96),
        ("2026-03-01 14:05Z", 8),
        ("2026-3-1t14:5:1z", 96),
        ("2026-03-01T15:05:01+01:00", 96),
        ("2026-03-01 14:05:01 UTC", 96),
        ("2026-03-01 14:05 utc", 8),
        ("2026/03/01  14:05:01.250 GMT", 96),
        ("2026-03-01 15:05:01 +0100", 96),
        ("2026-03-01 09:05:01-05", 96),
        ("2026-03-01 19:35:01 UTC+05:30", 96),
        ("2026-03-01 14:05:01.000000001 +0000 UTC", 96),
        ("Sun 2026-03-01 14:05:01 UTC", 96),
        ("Sun Mar  1 14:05:01 UTC 2026", 96),
        ("Sun, 01 Mar 2026 14:05:01 GMT", 96),
        ("\"2026-03-01T14:05:01Z\"", 96),
        ("@1772373901", 96),
        ("1 second ago", 96),
        (" Peak\r", 96),
    ] {
        assert_eq!(
            live(&json("summary", KEPT, &["--at", at]), "db/cache"),
            Some(mebibytes * MIB),
            "{at}"
        );
    }
    for (unit, figure) in
        [("auto", "64.0 MiB"), ("b", "67108864 B"), ("KB", "65536.0 KiB"), ("GiB", "0.06 GiB")]
    {
        let summary = text("summary", KEPT, &["--unit", unit]);
        assert!(
            summary.lines().any(|line| line.ends_with(" cache") && line.contains(figure)),
            "{summary}"
        );
    }
    for outside in ["1h", "-1h", "2026-03-01T14:04:00Z"] {
        fails("summary", KEPT, &["--at", outside], &["outside", "from 2026-03-01T14:05:00Z"]);
    }
    fails("summary", KEPT, &["--at", "14:05"], &["UTC"]);
    for unzoned in ["2026-03-01 14:05:01", "2026-03-01T14:05", "2026-03-01 14:05:01 CST"] {
        fails("summary", KEPT, &["--at", unzoned], &["time zone is not known"]);
    }
}

#[test]
fn a_figure_may_be_named_in_any_case_or_as_json_names_it() {
    assert_ne!(text("diff", KEPT, &["--by", "live"]), text("diff", KEPT, &["--by", "blocks"]));
    for (typed, clean) in [("Live", "live"), ("BLOCKS", "blocks"), ("live_blocks", "blocks")] {
        assert_eq!(text("diff", KEPT, &["--by", typed]), text("diff", KEPT, &["--by", clean]));
    }
}

#[test]
fn a_tilde_that_no_shell_expanded_is_the_home_folder() {
    let home = tempfile::tempdir().unwrap();
    fs::copy(KEPT, home.path().join("run.nmt")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_nmt"));
    succeeds(command.env("HOME", home.path()).args(["html", "~/run.nmt", "--output=~/run.html"]));
    assert!(home.path().join("run.html").is_file());
    fails("html", KEPT, &["--output", "$HOME/run.html"], &["no shell has expanded"]);
}

#[test]
fn what_the_command_writes_is_for_its_owner_alone() {
    let program = program(stand_by);
    let child = Standing::start(&mut program());
    let folder = tempfile::tempdir().unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for subcommand in ["html", "trace", "pprof"] {
        let path = folder.path().join(subcommand);
        text(subcommand, KEPT, &["--output", path.to_str().unwrap()]);
        assert_eq!(mode(&path), 0o600, "{subcommand}");

        fs::write(&path, vec![0; 1 << 20]).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
        text(subcommand, KEPT, &["--output", path.to_str().unwrap()]);
        assert_eq!(mode(&path), 0o600, "{subcommand}, over an earlier file");
        assert!(fs::read(&path).unwrap() == nmt(subcommand, KEPT, &[]).stdout);
    }
    let (path, pid) = (folder.path().join("run.nmt"), child.0.id().to_string());
    text("record", pid, &["--for", "1ms", "--output", path.to_str().unwrap()]);
    assert_eq!(mode(&path), 0o600);
    // Its output is a pipe here, which cannot be emptied as a file is.
    assert_eq!(text("trace", KEPT, &["--output", "/dev/stdout"]), text("trace", KEPT, &[]));
}

#[test]
fn a_process_whose_recording_is_switched_off_is_not_waited_for() {
    let program = program(stand_by);
    let child = Standing::start(program().env("NMT_RECORD", "none"));
    let output = nmt("summary", child.0.id().to_string(), &[]);
    assert!(output.status.success() && !stderr(&output).contains("NMT_RECORD"), "{output:?}");
}

#[test]
fn summary_has_the_reports_figures_and_a_resident_table_that_adds_up() {
    let folder = tempfile::tempdir().unwrap();
    let sampler = record(folder.path());
    let _blocks = Vec::from_iter((1..=40).map(|index| hold(&format!("many/{index}"), index << 14)));
    sampler.sample_now();
    let summary = summary(folder.path());
    let usage = nmt::Tag::named("many").unwrap().usage();
    let row = summary["tags"].as_array().unwrap().iter().find(|row| row["name"] == "many").unwrap();
    assert_eq!(
        (&row["total"]["live_bytes"], &row["own"]["live_bytes"]),
        (&usage.live_bytes.into(), &0.into())
    );
    assert_eq!(row["total"]["committed_bytes"], usage.committed_bytes);
    let shares =
        ["tags", "others"].into_iter().flat_map(|key| summary["resident"][key].as_array().unwrap());
    assert_eq!(
        summary["resident"]["rss_bytes"],
        shares.map(|share| share["bytes"].as_u64().unwrap()).sum::<u64>()
    );

    assert!(text("summary", folder.path(), &[]).contains("(25 more; see --all)"));
    assert!(!text("summary", folder.path(), &["--all"]).contains("see --all"));
}

#[test]
fn diff_puts_the_largest_growth_first() {
    let changes = |diff: Value| -> Vec<(String, i64)> {
        let change = |row: &Value| {
            Some((row["name"].as_str()?.into(), row["change"]["live_bytes"].as_i64()?))
        };
        diff["tags"].as_array().unwrap().iter().map(|row| change(row).unwrap()).collect()
    };
    let whole = [("db/cache".into(), 56 << 20), ("distinct".into(), -1), ("net".into(), -12 << 20)];
    assert_eq!(changes(json("diff", KEPT, &[])), whole);
    let shrinking = [("net".into(), -8 << 20), ("db/cache".into(), -32 << 20)];
    assert_eq!(changes(json("diff", KEPT, &["--from", "peak"])), shrinking);
    let table = text("diff", KEPT, &[]);
    assert!(
        table
            .lines()
            .nth(5)
            .is_some_and(|row| row.starts_with("+56.0 MiB") && row.ends_with("db/cache")),
        "{table}"
    );

    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    let shrinks = hold("two/shrinks", 2 * MIB);
    drop(record(&before));
    drop(shrinks);
    let _grown = [hold("two/little", MIB), hold("two/much", 4 * MIB)];
    drop(record(&after));
    let mut between = changes(json("diff", before, &[after.to_str().unwrap()]));
    between.retain(|(name, _)| name.starts_with("two/"));
    assert_eq!(
        between,
        [
            ("two/much".into(), 4 << 20),
            ("two/little".into(), 1 << 20),
            ("two/shrinks".into(), -2 << 20)
        ]
    );
}

#[test]
fn each_kind_of_bad_source_gets_advice_and_a_failure() {
    let program = program(stand_by);
    let child = Standing::start(&mut program());
    fails("pprof", child.0.id().to_string(), &[], &["no heap profile", "nmt profile PID on"]);
    fails("summary", "99999999", &[], &["no process 99999999", "path of its recording"]);
    fails("top", KEPT, &[], &["needs a terminal", "nmt summary"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fails("summary", folder.path(), &[], &["no .nmt file", "NMT_RECORD"]);
    fails("summary", &path, &[], &["cannot read", "Give the pid"]);
    let kept = fs::read(KEPT).unwrap();
    let changed = |at: usize, byte| [&kept[..at], &[byte], &kept[at + 1..]].concat();
    let as_text =
        kept.iter().flat_map(|byte| if *byte == b'\n' { vec![b'\r', b'\n'] } else { vec![*byte] });
    for (bytes, words) in [
        (Vec::new(), ["empty", "copy it again"]),
        (b"#!/bin/sh\nexit 0\n".into(), ["not an nmt recording", "NMT_RECORD"]),
        (b"\x1f\x8b\x08".into(), ["not an nmt recording", "gzipped"]),
        (as_text.collect(), ["not an nmt recording", "as binary"]),
        (changed(8, 2), ["version 2", "cargo install"]),
        (changed(150, 0xff), ["damaged", "--salvage"]),
        (kept[..100].into(), ["no samples", "try again"]),
    ] {
        fs::write(&path, bytes).unwrap();
        for subcommand in ["summary", "diff", "top", "html", "trace", "pprof"] {
            fails(subcommand, &path, &[], &words);
        }
    }

    fs::write(&path, changed(150, 0xff)).unwrap();
    assert_eq!(json("summary", &path, &["--salvage"])["samples"], 2);
    fs::write(&path, &kept[..kept.len() - 1]).unwrap();
    assert_eq!(
        (&summary(&path)["samples"], &summary(&path)["state"]),
        (&3.into(), &"cut off".into())
    );

    fs::remove_file(&path).unwrap();
    drop(record(&path));
    fails("pprof", &path, &[], &["no heap profile", "NMT_PROFILE"]);
}

#[test]
fn exports_go_to_a_file_or_stdout_and_never_over_a_recording() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let to_path = ["-o", path.to_str().unwrap()];
    for subcommand in ["html", "trace", "pprof"] {
        text(subcommand, KEPT, &to_path);
        assert_eq!(fs::read(&path).unwrap(), nmt(subcommand, KEPT, &[]).stdout);
    }
    assert!(fs::read(&path).unwrap().starts_with(&[0x1f, 0x8b]));
    let trace: Value = serde_json::from_str(&text("trace", KEPT, &["-o", "-"])).unwrap();
    let counters =
        trace["traceEvents"].as_array().unwrap().iter().filter(|entry| entry["name"] == "db/cache");
    assert_eq!(
        Vec::from_iter(counters.map(|entry| entry["ts"].clone())),
        [0, 1_000_000, 2_000_000]
    );

    fs::copy(KEPT, &path).unwrap();
    fails("html", &path, &to_path, &["is a recording", "--output"]);
    assert_eq!(fs::read(&path).unwrap(), fs::read(KEPT).unwrap());
}

#[test]
fn names_stay_text() {
    let name = "</script><img src=x onerror=alert(1)>\"\\\u{1b}[31m\u{202e}é";
    assert_eq!(live(&summary(KEPT), name), Some(4096));
    assert!(text("summary", KEPT, &[]).contains(r"\u{1b}[31m\u{202e}é"));
    assert!(!text("html", KEPT, &[]).contains("<img"));
    nmt::cli::exercise(&fs::read(KEPT).unwrap());
}

/// The checksum as `docs/recording-format.md` gives it.
fn crc32(bytes: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    (!bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))).to_le_bytes()
}

#[test]
fn records_of_nonsense_with_right_checksums_break_no_output() {
    let kept = fs::read(KEPT).unwrap();
    let mut rng = fastrand::Rng::with_seed(11);
    for _ in 0..100 {
        let (mut file, mut rest) = (kept[..12].to_vec(), &kept[12..]);
        while let Some((head, after)) = rest.split_first_chunk::<24>() {
            let payload;
            (payload, rest) =
                after.split_at(u32::from_le_bytes(head[4..8].try_into().unwrap()) as usize);
            let (mut head, mut payload) = (head[..16].to_vec(), payload.to_vec());
            let at = rng.usize(..=payload.len());
            match rng.u8(..6) {
                0 => head[8..].fill_with(|| rng.u8(..)),
                1 if at < payload.len() => payload[at] = rng.u8(..),
                2 if at < payload.len() => {
                    drop(payload.splice(at..=at, [0xff; 9].into_iter().chain([1])))
                }
                _ => {}
            }
            head[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
            head.extend(crc32(&payload));
            file.extend([&head[..], &crc32(&head), &payload].concat());
        }
        nmt::cli::exercise(&file);
    }
}

#[test]
fn summary_shows_how_many_transient_tags_are_open_and_the_largest_with_its_limit() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let sampler = record(folder.path());
        let _open = [20, 60, 40].map(|mib| {
            let query = nmt::Tag::named("queries").unwrap().transient("query").unwrap();
            query.set_budget(nmt::Budget::unlimited().hard((mib + 4) * MIB));
            query.charge(mib * MIB)
        });
        sampler.sample_now();
        let expected = serde_json::json!([{
            "tag": "queries/query", "open": 3, "largest_charged_bytes": 60 * MIB,
            "soft_bytes": null, "hard_bytes": 64 * MIB, "fatal_bytes": null,
        }]);
        assert_eq!(summary(folder.path())["transients"], expected);
        let text = text("summary", folder.path(), &[]);
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.contains(" 3 60.0 MiB - 64.0 MiB - queries/query"), "{text}");
    });
}

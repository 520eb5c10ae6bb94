//! The `nmt` command, on recordings that the release wrote.

use std::fs;

use serde_json::Value;

use crate::{empty_folder, json, nmt, stdout};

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
    let printed = fs::read_to_string("recordings/printed.jsonl").unwrap();
    assert_eq!(printed.lines().count(), 6);
    for line in printed.lines() {
        let (arguments, old): (String, Value) = serde_json::from_str(line).unwrap();
        if let Some(what) = lost(&old, &json(&arguments)) {
            panic!("nmt {arguments}: {what}");
        }
    }
}

#[test]
fn the_heap_profile_comes_out_as_it_did() {
    assert!(stdout("pprof aborted.nmt") == fs::read("recordings/aborted.pb.gz").unwrap());
}

#[test]
fn the_text_and_the_page_show_the_recording() {
    for (arguments, expected) in [
        ("summary aborted.nmt --unit B", &["jit", "request", "fatal"][..]),
        ("diff aborted.nmt", &["db/request", "9.0 MiB"]),
        ("html aborted.nmt", &["db/request", "user::fill", "fatal"]),
    ] {
        let text = String::from_utf8(stdout(arguments)).unwrap();
        for word in expected {
            assert!(text.contains(word), "no `{word}` from nmt {arguments}:\n{text}");
        }
    }
}

#[test]
fn every_flag_and_value_is_accepted() {
    let each = |pattern: &str, values: &str| {
        values.split(' ').for_each(|value| drop(stdout(&pattern.replace('@', value))));
    };
    let started = json("summary aborted.nmt --json")["time"].as_str().unwrap().to_owned();
    let times = format!("start end now peak 1s +1s 500ms -500ms {started}");
    each("@", "--help -h help --version -V");
    each("@ --help", "summary diff top html trace pprof");
    each("@ . --salvage", "summary diff html trace");
    each("--salvage @ aborted.nmt", "summary pprof");
    each("summary aborted.nmt --at @", &times);
    each("pprof aborted.nmt --at @", &times);
    each("diff aborted.nmt --from @ --to @", &times);
    each("diff aborted.nmt --by @", "charged live blocks committed reserved");
    each("summary aborted.nmt --unit @", "auto B bytes KiB K KB MiB M MB GiB G GB mib");
    each("@ aborted.nmt --unit KiB --all", "summary diff");
    each("@ aborted.nmt -u KiB -a", "summary diff");
    each("@ aborted.nmt -o -", "html trace pprof");

    let folder = empty_folder("output");
    for command in ["html", "trace", "pprof"] {
        let file = folder.join(command);
        stdout(&format!("{command} aborted.nmt --output {}", file.display()));
        assert!(fs::read(file).unwrap() == stdout(&format!("{command} aborted.nmt")));
    }
}

#[test]
fn a_wrong_command_line_gives_2_and_another_failure_1() {
    assert_eq!(nmt("summary aborted.nmt --no-such-flag").status.code(), Some(2));
    // `top` needs a terminal, so this status is what shows that it knows its flags.
    for arguments in ["summary absent", "top absent --unit B --salvage", "top absent -u B"] {
        assert_eq!(nmt(arguments).status.code(), Some(1), "nmt {arguments}");
    }
}

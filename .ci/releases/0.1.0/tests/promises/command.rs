//! The `nmt` command, on recordings that the release wrote.

use std::fs;

use crate::common::{empty_folder, json, nmt, stdout};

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
fn every_flag_and_value_in_the_manual_is_accepted() {
    let each = |pattern: &str, values: &str| {
        values.split(' ').for_each(|value| drop(stdout(&pattern.replace('@', value))));
    };
    let started = json("summary aborted.nmt --json")["time"].as_str().unwrap().to_owned();
    let times = format!("start end peak 1s -1s {started}");
    each("@ . --salvage", "summary diff html trace");
    stdout("pprof aborted.nmt --salvage");
    each("summary aborted.nmt --at @", &times);
    each("pprof aborted.nmt --at @", &times);
    each("diff aborted.nmt --from @ --to @", &times);
    each("diff aborted.nmt --by @", "charged live blocks committed reserved");
    each("summary aborted.nmt --unit @", "B KiB MiB GiB");
    each("@ aborted.nmt --unit KiB --all", "summary diff");
    each("@ aborted.nmt --output -", "html trace pprof");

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
    for arguments in ["summary absent", "top absent --unit B --salvage"] {
        assert_eq!(nmt(arguments).status.code(), Some(1), "nmt {arguments}");
    }
}

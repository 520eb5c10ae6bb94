//! A process at rest gives what it would say itself, and does not notice.

use std::fs;
use std::hint::black_box;
use std::sync::Barrier;

use serde_json::json;

use crate::common::tag as named;
use crate::scene::{play, serve};
use crate::support::*;

#[test]
fn the_summary_is_the_processs_own_report() {
    let mut child = Served::running(play);
    let summary = child.summary();
    child.assert_reports(&summary);
    assert_eq!(tag(&summary, "db/cache")["own"]["live_bytes"], 40 * MIB);
    assert_eq!(tag(&summary, "query")["own"]["live_bytes"], 33 * MIB);
    assert_eq!((&summary["state"], &summary["heap_is_counted"]), (&json!("running"), &json!(true)));
    assert_eq!(summary["pid"], child.child.id());

    let budget = |name| list(&summary["budgets"]).iter().find(|it| it["tag"] == name).unwrap();
    let used = &tag(&summary, "query")["total"]["charged_bytes"];
    let expected = json!({ "tag": "query", "soft_bytes": MIB, "hard_bytes": 16 * MIB,
        "fatal_bytes": null, "used_bytes": used, "refusals": 1 });
    assert_eq!(budget(json!("query")), &expected);
    assert_eq!(budget(json!(null))["fatal_bytes"], 1u64 << 40);
    let text = text(&["summary", &child.pid]);
    for word in ["40.0 MiB", "cache", "16.0 MiB", "(the process)", "Resident: ", "thread stacks"] {
        assert!(text.contains(word), "no `{word}` in:\n{text}");
    }
}

#[test]
fn nmts_own_rows_account_for_its_address_space() {
    let child = Served::running(play);
    let (summary, map) = (child.summary(), json(&["map", &child.pid]));
    let tagged = || list(&map["ranges"]).iter().filter(|range| range["kind"] == "tag");
    for key in ["reserved_bytes", "committed_bytes"] {
        assert_eq!(
            tagged().map(|it| number(&it[key])).sum::<usize>(),
            summary["total"][key],
            "{key}"
        );
    }
}

#[test]
fn the_rss_breakdown_is_the_processs_own() {
    let mut child = Served::running(|| {
        // SAFETY: the block is filled within its size, and never freed.
        unsafe { crate::common::c_library_block(8 * MIB).write_bytes(1, 8 * MIB) };
        crate::common::process::keep_files_resident();
        play();
    });
    // This brings in the code that measures.
    child.ask(b's');
    let summary = child.summary();
    let outside = resident(&summary);
    assert_eq!(outside.values().sum::<usize>(), summary["resident"]["rss_bytes"]);
    assert!(outside["C heap"] >= 8 * MIB && outside["db/rows"] >= 8_000_000, "{outside:?}");
    for line in child.ask(b's').iter().filter(|line| !line.starts_with("nmt")) {
        let (name, inside) = line.split_once('\t').unwrap();
        let difference = outside.get(name).unwrap_or(&0).abs_diff(inside.parse().unwrap());
        // The measurement itself touches some stack, code and C heap.
        let is_tag =
            name != "untagged" && list(&summary["tags"]).iter().any(|it| it["name"] == name);
        assert!(difference <= if is_tag { 0 } else { 128 << 10 }, "{line}: {outside:?}");
    }
}

#[test]
fn the_metrics_are_the_processs_own() {
    let mut child = Served::running(play);
    child.wait_until_in("S");
    let outside = text(&["metrics", &child.pid]);
    let inside = child.ask(b'm');
    // Taking the report changes nmt's own figures, and with them the process's.
    let steady = |line: &str| {
        let moves = line.contains("=\"nmt") || line.contains("peak") && line.contains("=\"/\"");
        let is_sample = !line.starts_with('#');
        let cut = line.rsplit_once(' ').filter(|_| is_sample && (moves || !line.contains('{')));
        cut.map_or(line, |(series, _)| series).to_owned()
    };
    let inside = Vec::from_iter(inside.iter().map(|line| steady(line)));
    assert_eq!(Vec::from_iter(outside.lines().map(steady)), inside);
    assert!(outside.contains("nmt_budget_refusals_total{tag=\"query\"} 1\n"));
    let with_table = text(&["metrics", &child.pid, "--resident"]);
    assert!(with_table.contains(&format!("nmt_resident_tag_bytes{{tag=\"pool\"}} {MIB}\n")));
}

#[test]
fn the_process_is_neither_woken_nor_changed() {
    let child = Served::running(play);
    child.wait_until_in("S");
    let state = || {
        let folder = format!("/proc/{}", child.pid);
        let threads = fs::read_dir(format!("{folder}/task")).unwrap();
        let text: String = threads
            .map(|it| fs::read_to_string(it.unwrap().path().join("status")).unwrap())
            .collect();
        let keys =
            ["voluntary", "nonvoluntary", "Threads", "RssAnon", "VmSize", "TracerPid", "SigPnd"];
        let lines = text.lines().filter(|line| keys.iter().any(|key| line.starts_with(key)));
        (
            Vec::from_iter(lines.map(String::from)),
            fs::read_dir(format!("{folder}/fd")).unwrap().count(),
        )
    };
    let before = state();
    for command in ["summary", "map", "metrics"] {
        text(&[command, &child.pid]);
    }
    assert_eq!(state(), before);
}

#[test]
fn a_stopped_process_is_read_and_stays_stopped() {
    let mut child = Served::running(play);
    child.wait_until_in("S");
    child.signal(libc::SIGSTOP);
    child.wait_until_in("T");
    let summary = child.summary();
    child.wait_until_in("T");
    child.signal(libc::SIGCONT);
    child.assert_reports(&summary);
}

#[test]
fn a_process_that_has_never_named_a_tag_has_its_rows() {
    let mut child = Served::running(|| {
        let _held = black_box(vec![1u8; 9 * MIB]);
        serve(|| {});
    });
    let summary = child.summary();
    assert!(number(&tag(&summary, "untagged")["own"]["live_bytes"]) >= 9 * MIB);
    let summary = child.summary_after_a_report();
    child.assert_reports(&summary);
}

#[test]
fn a_process_whose_main_thread_has_ended_is_read() {
    let child = Served::running(|| {
        extern "C" fn end_thread(_: i32) {
            // SAFETY: it ends only the harness's thread, which is waiting and holds no lock.
            unsafe { libc::syscall(libc::SYS_exit, 0) };
        }
        let _held = named("held").scope(|| black_box(vec![1u8; 40 * MIB]));
        // SAFETY: the handler has the right type, and the signal goes to this process's main thread.
        unsafe {
            libc::signal(libc::SIGUSR1, end_thread as extern "C" fn(i32) as usize);
            libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::getpid(), libc::SIGUSR1);
        }
        eventually(|| !std::path::Path::new("/proc/self/exe").exists());
        serve(|| {});
    });
    assert_eq!(resident(&child.summary())["held"], 40 * MIB);
}

#[test]
fn many_tags_in_many_threads_add_up() {
    let mut child = Served::running(|| {
        static GATE: Barrier = Barrier::new(41);
        let tags = Vec::from_iter((0..600).map(|index| named(&format!("t/{}/{index}", index % 7))));
        let requests =
            Vec::from_iter(tags.iter().chain(&tags).map(|it| it.transient("r").unwrap()));
        let all: &'static [nmt::Tag] = Vec::leak([tags, requests].concat());
        for thread in 1..=40 {
            std::thread::spawn(move || {
                let mine = all.iter().skip(thread % 4).step_by(4);
                let _held = Vec::from_iter(mine.map(|tag| tag.scope(|| vec![1u8; thread])));
                GATE.wait();
                loop {
                    std::thread::park();
                }
            });
        }
        GATE.wait();
        serve(|| {});
    });
    let summary = child.summary();
    assert_eq!(tag(&summary, "t")["total"]["live_blocks"], 18_000);
    child.assert_reports(&summary);
}

#[test]
fn memory_that_was_handed_over_counts_for_its_heir() {
    let mut child = Served::running(|| {
        let queries = named("queries");
        let mut query = queries.transient("query").unwrap();
        std::mem::forget(query.scope(|| black_box(vec![1u8; 4 * MIB])));
        for _ in 0..40 {
            let next = queries.transient("query").unwrap();
            std::mem::replace(&mut query, next.clone()).close_into(&next).unwrap();
        }
        query.close_into(&named("cache")).unwrap();
        let _open = queries.transient("query").unwrap().charge(1000);
        serve(|| {});
    });
    let summary = child.summary_after_a_report();
    child.assert_reports(&summary);
    let cache = &tag(&summary, "cache")["total"];
    assert_eq!((number(&cache["live_bytes"]), number(&cache["live_blocks"])), (4 * MIB, 1));
    assert_eq!(summary["transients"][0]["largest_charged_bytes"], 1000);
    assert!(resident(&summary).get("cache").is_some_and(|bytes| *bytes >= 4 * MIB));
}

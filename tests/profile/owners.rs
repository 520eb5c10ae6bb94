//! Which function, and which crate or C library, the memory of a real service counts for.

use std::process::Command;

use serde_json::Value;

use crate::service::{DEBUG, PLAIN, Target, build, nmt};

const MIB: u64 = 1 << 20;
const OWN: &str = "my_service";

struct Site {
    function: String,
    library: String,
    bytes: u64,
}

fn sites(flags: &[&str]) -> Vec<Site> {
    let folder = tempfile::tempdir().unwrap();
    // In an image, the program is seldom called after its crate.
    let program = folder.path().join("app");
    std::fs::rename(build(flags, folder.path()), &program).unwrap();
    let target = Target::start(&mut Command::new(program));
    let summary = nmt("summary", &target.pid, &[&"--json"]);
    let summary: Value = serde_json::from_slice(&summary.stdout).unwrap();
    let site = |site: &Value| Site {
        function: site["function"].as_str().unwrap().into(),
        library: site["library"].as_str().unwrap().into(),
        bytes: site["bytes"].as_u64().unwrap(),
    };
    summary["estimates"]["sites"].as_array().unwrap().iter().map(site).collect()
}

/// Checks what holds for every build. The largest sites come first: a task's, a handler's and a thread's.
fn check(flags: &[&str]) -> Vec<Site> {
    let sites = sites(flags);
    let rows = sites.iter().map(|it| format!("{} {} {}\n", it.bytes, it.library, it.function));
    println!("{}", rows.take(30).collect::<String>());
    let held = |library: &str, function: &str| -> u64 {
        let matching =
            sites.iter().filter(|it| it.library == library && it.function.contains(function));
        matching.map(|site| site.bytes).sum()
    };
    for function in [
        "fill_map",
        "fill_index",
        "parse_rows",
        "fill_buffer",
        "fill_channel",
        "spawn_waiters",
        "call_c",
    ] {
        assert!(held(OWN, function) > MIB, "{function}");
    }
    assert!(held(OWN, "") > 72 * MIB);
    assert_eq!(
        [held("ledger (C)", "grow_ledger"), held("libjournal.so", "grow_journal")],
        [2 * MIB; 2]
    );
    assert!(held("hyper", "") > MIB, "its buffers for the connections");
    assert!((1..MIB).contains(&held("tokio", "")), "its workers and its driver");
    for helper in ["std", "alloc", "hashbrown", "indexmap", "serde_json", "bytes", "libc.so.6"] {
        assert!(held(helper, "") < 64 << 10, "{helper}");
    }
    sites
}

#[test]
#[ignore = "makes a release build"]
fn a_plain_build_counts_inlined_tasks_for_the_crate_that_compiled_them() {
    let sites = check(PLAIN);
    assert!(sites[..3].iter().all(|site| site.library == OWN && site.function.starts_with(OWN)));
}

#[test]
#[ignore = "makes a release build"]
fn v0_mangling_names_the_tasks_that_were_inlined() {
    let sites = check(&["-Csymbol-mangling-version=v0"]);
    for (site, name) in sites.iter().zip(["background_task", "handler", "main::{closure"]) {
        assert!(site.function.starts_with(&format!("{OWN}::{name}")), "{}", site.function);
    }
}

#[test]
#[ignore = "makes a release build"]
fn debug_information_names_the_function_that_was_inlined() {
    assert_eq!(check(DEBUG)[0].function, "my_service::inlined_away");
}

#[test]
#[ignore = "makes a release build"]
fn line_tables_do_too_although_they_have_no_paths() {
    let sites = check(&["-Cstrip=none", "-Cdebuginfo=line-tables-only"]);
    assert_eq!((&*sites[0].function, &*sites[0].library), ("inlined_away", OWN));
}

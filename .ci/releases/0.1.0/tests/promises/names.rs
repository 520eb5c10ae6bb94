//! The names that dashboards, parsers and tracers depend on.

use std::process::Command;

use nmt::{Budget, Tag};
use serde_json::Value;

#[test]
fn metrics() {
    Tag::named("db").unwrap().set_budget(Budget::unlimited().soft(1).hard(2).fatal(3));
    nmt::set_budget(Budget::unlimited().hard(1 << 50));
    let text = nmt::report().prometheus();
    let check = |kind: &str, labels: &str, names: &str| {
        for name in names.split_whitespace() {
            for line in [format!("# TYPE nmt_{name} {kind}\n"), format!("\nnmt_{name}{labels} ")] {
                assert!(text.contains(&line), "no {line:?} in:\n{text}");
            }
        }
    };
    let (tag, subtree) = (r#"{tag="db"}"#, r#"{subtree="db"}"#);
    check("gauge", tag, "live_bytes live_blocks reserved_bytes committed_bytes charged_bytes");
    check("gauge", tag, "mapped_reserved_bytes mapped_committed_bytes external_bytes");
    check("counter", tag, "allocated_bytes_total allocations_total budget_refusals_total");
    check("counter", r#"{tag="/"}"#, "budget_refusals_total");
    for labels in [subtree, r#"{subtree="/"}"#] {
        check("gauge", labels, "peak_live_bytes peak_committed_bytes peak_charged_bytes");
        check("gauge", labels, "budget_used_bytes");
    }
    for limit in ["soft", "hard", "fatal"] {
        check("gauge", &format!(r#"{{subtree="db",limit="{limit}"}}"#), "budget_limit_bytes");
    }
    check("counter", "", "system_refusals_total");
    check("gauge", "", "heap_counted resident_bytes");
    // These two are left out on a machine that has no such figure.
    if let Some(cgroup) = nmt::resident::Cgroup::read().unwrap() {
        check("gauge", "", "cgroup_usage_bytes");
        if cgroup.limit_bytes.is_some() {
            check("gauge", "", "cgroup_limit_bytes");
        }
    }
}

#[test]
fn serialized_keys() {
    const SUMS: &str = "live_bytes live_blocks allocated_bytes allocations reserved_bytes \
        committed_bytes mapped_reserved_bytes mapped_committed_bytes external_bytes charged_bytes";
    let has = |value: &Value, is_of_type: fn(&Value) -> bool, keys: &str| {
        for key in keys.split(' ') {
            assert!(value.get(key).is_some_and(is_of_type), "{key} in {value}");
        }
    };
    let before = nmt::report();
    let _charge = Tag::named("grown").unwrap().charge(1);
    let after = nmt::report();
    let (report, diff) = (serde_json::json!(after), serde_json::json!(after.diff(&before)));
    let row = &report["rows"][0];

    has(&report, Value::is_u64, "taken_at_unix_ms refusals system_refusals");
    has(&report, Value::is_boolean, "counts_heap");
    has(row, Value::is_string, "name");
    has(row, Value::is_boolean, "transient");
    has(row, Value::is_u64, "refusals");
    for usage in [&report["total"], &row["own"], &row["total"]] {
        has(usage, Value::is_u64, SUMS);
        has(usage, Value::is_u64, "peak_live_bytes peak_committed_bytes peak_charged_bytes");
    }
    for budget in [&report["budget"], &row["budget"]] {
        has(budget, |it| it.is_u64() || it.is_null(), "soft hard fatal");
    }
    has(&diff, Value::is_f64, "elapsed_seconds");
    for row in [&diff["total"], &diff["rows"][0]] {
        has(row, Value::is_string, "name");
        has(row, Value::is_i64, SUMS);
    }
}

#[test]
fn probes_and_their_numbers_of_arguments() {
    let notes =
        Command::new("readelf").args(["--notes", crate::common::USER]).output().unwrap().stdout;
    let notes = String::from_utf8(notes).unwrap();
    let describe = |note: &str| {
        let arguments = note.lines().find(|line| line.contains("Arguments:")).unwrap();
        (note.split_whitespace().nth(1).unwrap().to_owned(), arguments.matches('@').count())
    };
    let probes: Vec<_> = notes.split("Provider: nmt\n").skip(1).map(describe).collect();
    for (arguments, names) in [
        (3, "reserve commit uncommit release retag code_remove cache_reset allocation_failed"),
        (4, "code_add code_move"),
        (5, "remap budget_crossed"),
    ] {
        for name in names.split(' ') {
            let is_there = probes.iter().any(|it| it.0 == name && it.1 >= arguments);
            assert!(is_there, "no {name} with {arguments} arguments in {probes:?}");
        }
    }
}

//! The format that serde gives to reports and diffs.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::{ODD_NAME, allocate, tag};

/// Through text, so that escaping is tested too.
fn round_trip(value: &impl serde::Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn row<'v>(value: &'v Value, name: &str) -> &'v Value {
    value["rows"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn a_report_has_every_row_with_its_figures_and_budget() {
    let parent = tag(ODD_NAME).child("json").unwrap();
    parent.set_budget(nmt::Budget::unlimited().hard(1 << 20));
    parent.try_charge(2 << 20).unwrap_err();
    let request = parent.transient("request").unwrap();
    let _blocks = [allocate(&parent, 100), allocate(&request, 20)];
    let report = nmt::report();
    let value = round_trip(&report);

    let taken_at = report.taken_at().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(value["taken_at_unix_ms"], taken_at.as_millis() as u64);
    assert_eq!(value["counts_heap"], true);
    assert_eq!(value["total"]["allocated_bytes"], report.total().allocated_bytes);
    assert_eq!(value["total"].as_object().unwrap().len(), 13);
    assert_eq!(value["rows"].as_array().unwrap().len(), report.rows().len());

    let lasting = row(&value, parent.name());
    assert_eq!([&lasting["own"]["live_bytes"], &lasting["total"]["live_bytes"]], [100, 120]);
    assert_eq!(lasting["budget"], json!({"soft": null, "hard": 1 << 20, "fatal": null}));
    assert_eq!(lasting["refusals"], 1);
    assert_eq!(lasting["unused_limit"], false);
    let programs = report.total().charged_bytes - report.tag("nmt").unwrap().charged_bytes;
    assert_eq!(value["budget_used_bytes"], programs);
    assert_eq!([&lasting["transient"], &row(&value, request.name())["transient"]], [false, true]);
}

#[test]
fn a_diff_has_signed_rows() {
    let block = allocate(&tag("shrinking"), 500);
    let baseline = nmt::report();
    drop(block);
    let diff = nmt::report().diff(&baseline);
    let value = round_trip(&diff);
    assert_eq!(row(&value, "shrinking")["live_bytes"], -500);
    assert_eq!(value["total"]["live_bytes"], diff.total().live_bytes);
    assert!(
        (value["elapsed_seconds"].as_f64().unwrap() - diff.elapsed().as_secs_f64()).abs() < 1e-6
    );
}

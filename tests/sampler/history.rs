//! The history in memory, and the Chrome trace.

use std::time::Duration;

use nmt::events::{Filter, Topic};
use nmt::sampler::{CgroupBudget, Config, Recorder, Sampler};
use nmt::{Budget, ErrorKind, Tag, vm};
use serde_json::Value;

use crate::support::*;

fn entries(sampler: &Sampler, phase: &str, name: &str) -> Vec<Value> {
    let mut trace: Value = serde_json::from_str(&sampler.chrome_trace()).unwrap();
    let Value::Array(mut entries) = trace["traceEvents"].take() else { panic!("no events") };
    entries.retain(|entry| entry["ph"] == phase && entry["name"] == name);
    entries
}

#[test]
fn samples_come_by_themselves_and_agree_with_the_report() {
    let _blocks = [hold("steady/a", 3 * MIB), hold("steady/b", 1000)];
    drop(hold("steady/b", MIB));
    let sampler = Sampler::start(Config::new().interval(Duration::from_millis(5))).unwrap();
    let samples = eventually(|| Some(sampler.samples()).filter(|samples| samples.len() > 3));
    assert!(samples.is_sorted_by_key(|sample| sample.elapsed()));
    let (last, report) = (samples.last().unwrap(), nmt::report());
    for name in ["steady", "steady/a", "steady/b"] {
        assert_eq!(last.tag(name), report.tag(name), "{name}");
    }
    assert_eq!(last.tag("steady").unwrap().live_bytes, 3 * MIB + 1000);
    assert!(last.rss_bytes().unwrap() > 3 * MIB);
    let cgroup = nmt::resident::Cgroup::read().unwrap();
    assert_eq!(last.cgroup_usage_bytes().is_some(), cgroup.is_some());
    assert_eq!(last.cgroup_limit_bytes(), cgroup.and_then(|cgroup| cgroup.limit_bytes));
}

#[test]
fn the_history_is_bounded_and_charged_to_nmt() {
    alone(|| {
        let sampler = Sampler::start(by_hand().history_bytes(64 << 10)).unwrap();
        let first = sampler.samples()[0].elapsed();
        let live = |name| nmt::report().tag(name).unwrap().live_bytes;
        sampler.sample_now();
        let before = (live("untagged"), live("nmt"));
        (0..1000).for_each(|_| sampler.sample_now());
        assert_eq!(live("untagged"), before.0);
        assert!(live("nmt") < before.1 + (128 << 10));
        let samples = sampler.samples();
        assert!((50..500).contains(&samples.len()), "{}", samples.len());
        assert_eq!(samples[0].elapsed(), first);
    });
}

#[test]
fn thousands_of_tags_are_summed_up_without_changing_a_total() {
    alone(|| {
        let _blocks: Vec<_> =
            (1..=3000).map(|size| hold(&format!("tenant/{size}"), size)).collect();
        let sampler = Sampler::start(by_hand().history_bytes(64 << 10)).unwrap();
        let sample = &sampler.samples()[0];
        assert_eq!(sample.tag("tenant").unwrap().live_bytes, 3000 * 3001 / 2);
        assert_eq!(sample.tag("tenant/3000").unwrap().live_bytes, 3000);
        assert!(sample.tag("tenant/1").is_none() && sample.tag("tenant/(others)").is_some());
    });
}

#[test]
fn the_trace_has_a_counter_for_each_tag_and_the_events() {
    let name = "trace/\"quoted\\ \u{2028}é";
    let tag = Tag::named(name).unwrap();
    let sampler = Sampler::start(by_hand().events(Filter::all().tag(&tag))).unwrap();
    tag.set_budget(Budget::unlimited().soft(MIB));
    let region = vm::Region::reserve(4 << 20, &tag).unwrap();
    region.commit(0..2 << 20).unwrap();
    sampler.sample_now();
    let start = format!("{:p}", region.as_ptr());
    drop(region);
    sampler.sample_now();

    for track in [name, "trace"] {
        let values =
            entries(&sampler, "C", track).into_iter().map(|entry| entry["args"]["bytes"].clone());
        assert_eq!(Vec::from_iter(values), [0, 2 * MIB, 0], "{track}");
    }
    assert!(!entries(&sampler, "C", "/rss").is_empty());
    let commit = &entries(&sampler, "i", "commit")[0]["args"];
    assert_eq!(*commit, serde_json::json!({ "tag": name, "start": start, "size": 2 * MIB }));
    assert_eq!(entries(&sampler, "i", "over_budget")[0]["args"]["limit"], MIB);
    assert_eq!(entries(&sampler, "i", "within_budget").len(), 1);
}

#[test]
fn a_storm_of_events_is_counted_and_not_kept() {
    let tag = Tag::named("storm").unwrap();
    let filter = Filter::all().tag(&tag).topics(&[Topic::Reserved]);
    let sampler = Sampler::start(by_hand().events(filter)).unwrap();
    let _there_for_replays = vm::Region::reserve(4096, &tag).unwrap();
    (1..50_000).for_each(|_| drop(vm::Region::reserve(4096, &tag).unwrap()));
    sampler.sample_now();
    assert_eq!(entries(&sampler, "i", "reserve").len(), 200);
    assert_eq!(entries(&sampler, "i", "left_out")[0]["args"]["events"], 50_000 - 200);
}

#[test]
fn bad_settings_are_errors_that_name_the_cause() {
    for (config, cause) in [
        (Config::new().interval(Duration::ZERO), "interval"),
        (Config::new().interval(Duration::MAX), "interval"),
        (Config::new().history_bytes(100), "64 KiB"),
        (Config::new().record(Recorder::new("unused").max_bytes(100)), "64 KiB"),
        (Config::new().record(Recorder::new("")), "empty"),
        (Config::new().cgroup_budget(CgroupBudget::new().soft(80.0)), "at most 1"),
        (Config::new().cgroup_budget(CgroupBudget::new().fatal(f64::NAN)), "at most 1"),
    ] {
        let error = Sampler::start(config).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

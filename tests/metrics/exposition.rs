//! What `Report::prometheus` says.

use std::sync::atomic::{AtomicBool, Ordering};

use nmt::{Budget, Usage};

use crate::text::Metrics;
use crate::{ODD_NAME, allocate, tag};

fn by_metric(usage: Usage) -> [(&'static str, u64); 10] {
    [
        ("nmt_live_bytes", usage.live_bytes),
        ("nmt_live_blocks", usage.live_blocks),
        ("nmt_allocated_bytes_total", usage.allocated_bytes),
        ("nmt_allocations_total", usage.allocations),
        ("nmt_reserved_bytes", usage.reserved_bytes),
        ("nmt_committed_bytes", usage.committed_bytes),
        ("nmt_mapped_reserved_bytes", usage.mapped_reserved_bytes),
        ("nmt_mapped_committed_bytes", usage.mapped_committed_bytes),
        ("nmt_external_bytes", usage.external_bytes),
        ("nmt_charged_bytes", usage.charged_bytes),
    ]
}

#[test]
fn summing_over_the_tag_label_gives_the_reports_totals() {
    let query = tag("sums/db").transient("query").unwrap();
    let tags =
        [tag("sums"), tag("sums/db"), tag("sums/db/cache"), query.child("sort").unwrap(), query];
    let _blocks: Vec<_> = tags.iter().zip(1..).map(|(tag, n)| allocate(tag, 1000 * n)).collect();
    let _charge = tags[3].charge(77);
    drop(allocate(&tags[2], 5));
    nmt::vm::record_reserve(0x1000, 0x3000, &tags[4]).unwrap();
    nmt::vm::record_commit(0x1000, 0x1000).unwrap();

    let report = nmt::report();
    let metrics = Metrics::parse(&report.prometheus());
    nmt::vm::record_release(0x1000, 0x3000).unwrap();
    let subtree = |name| (name, report.tag(name).unwrap());
    for (prefix, usage) in [("", report.total()), subtree("sums"), subtree("sums/db")] {
        for (metric, expected) in by_metric(usage) {
            assert_eq!(metrics.sum(metric, prefix), expected, "{metric} under {prefix:?}");
        }
    }
    assert_eq!(metrics.get("nmt_live_bytes", &["sums/db"]), Some(2000 + 4000 + 5000));
    assert_eq!(metrics.get("nmt_heap_counted", &[]), Some(1));
}

#[test]
fn transient_tags_make_no_series() {
    let server = tag("passing");
    let requests: Vec<_> =
        (0..50).map(|n| server.transient(&format!("visitor {n}")).unwrap()).collect();
    requests[0].set_budget(Budget::unlimited().soft(1));
    let _blocks: Vec<_> = requests.iter().map(|request| allocate(request, 100)).collect();
    // A lasting tag may have the name of a transient one.
    let _lasting = allocate(&server.child("twin").unwrap(), 7);
    let twin = server.transient("twin").unwrap();
    let _transient = allocate(&twin, 30);

    let text = nmt::report().prometheus();
    assert!(!text.contains("visitor"), "{text}");
    let metrics = Metrics::parse(&text);
    assert_eq!(metrics.get("nmt_live_bytes", &["passing"]), Some(5030));
    assert_eq!(metrics.get("nmt_live_bytes", &["passing/twin"]), Some(7));
}

#[test]
fn counters_never_fall_while_threads_and_transient_tags_come_and_go() {
    let done = AtomicBool::new(false);
    let request = |parent: &nmt::Tag| {
        let request = parent.transient("request").unwrap();
        request.set_budget(Budget::unlimited().hard(1 << 20));
        request.try_charge(1 << 30).unwrap_err();
        (allocate(&request, 3000), allocate(&request.child("body").unwrap(), 70_000))
    };
    let counters = || {
        let series = Metrics::take().0.into_iter();
        Metrics(series.filter(|((name, _), _)| name.ends_with("_total")).collect())
    };
    let fallen = std::thread::scope(|scope| {
        for parent in [tag("churn"), tag("churn/inner")] {
            let done = &done;
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    std::thread::scope(|inner| {
                        inner.spawn(|| (0..20).for_each(|_| drop(request(&parent))));
                    });
                }
            });
        }
        let (mut before, mut changes, mut fallen) = (counters(), 0, Vec::new());
        while changes < 100 {
            let now = counters();
            let fell = before.0.iter().filter(|(key, value)| now.0.get(key) < Some(value));
            fallen.extend(fell.map(|(key, _)| key.clone()));
            let refusals = |metrics: &Metrics| metrics.sum("nmt_budget_refusals_total", "churn");
            changes += usize::from(refusals(&now) > refusals(&before));
            before = now;
        }
        done.store(true, Ordering::Relaxed);
        fallen
    });
    assert_eq!(fallen, []);
}

#[test]
fn budgets_refusals_and_peaks_are_exported_by_subtree() {
    let (limited, child) = (tag("limited"), tag("limited/child"));
    limited.set_budget(Budget::unlimited().soft(2 << 20).hard(8 << 20));
    nmt::set_budget(Budget::unlimited().hard(1 << 50));
    let before = Metrics::take();
    assert_eq!(before.get("nmt_budget_refusals_total", &["limited"]), Some(0));

    drop(allocate(&child, 4 << 20));
    let _block = allocate(&child, 1000);
    child.try_charge(9 << 20).unwrap_err();
    child.try_charge(9 << 20).unwrap_err();
    tag("unlimited").try_charge(1 << 51).unwrap_err();
    let report = nmt::report();
    let metrics = Metrics::parse(&report.prometheus());

    let limit = |subtree, kind| metrics.get("nmt_budget_limit_bytes", &[subtree, kind]);
    let limits = ["soft", "hard", "fatal"].map(|kind| limit("limited", kind));
    assert_eq!(limits, [Some(2 << 20), Some(8 << 20), None]);
    assert_eq!((limit("/", "hard"), limit("limited/child", "hard")), (Some(1 << 50), None));
    assert_eq!(metrics.get("nmt_budget_used_bytes", &["limited"]), Some(1000));
    let programs = report.total().charged_bytes - report.tag("nmt").unwrap().charged_bytes;
    assert_eq!(metrics.get("nmt_budget_used_bytes", &["/"]), Some(programs));
    assert_eq!(metrics.get("nmt_budget_refusals_total", &["limited"]), Some(2));
    assert_eq!(metrics.get("nmt_budget_refusals_total", &["/"]), Some(1));
    let peak = report.tag("limited").unwrap().peak_live_bytes;
    assert!(peak > 3 << 20);
    assert_eq!(metrics.get("nmt_peak_live_bytes", &["limited"]), Some(peak));

    limited.set_budget(Budget::unlimited());
    let lifted = Metrics::take();
    assert_eq!(lifted.get("nmt_budget_limit_bytes", &["limited", "hard"]), None);
    assert_eq!(lifted.get("nmt_budget_refusals_total", &["limited"]), Some(2));
}

#[test]
fn a_tags_name_stays_text() {
    let _block = allocate(&tag(ODD_NAME).child("text").unwrap(), 123);
    let name = format!("{ODD_NAME}/text");
    assert_eq!(Metrics::take().get("nmt_live_bytes", &[&name]), Some(123));
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
#[test]
fn rss_and_the_cgroup_are_exported() {
    let touched = std::hint::black_box(vec![1_u8; 64 << 20]);
    let metrics = Metrics::take();
    let rss = metrics.get("nmt_resident_bytes", &[]).unwrap();
    assert!((touched.len() as u64..1 << 30).contains(&rss), "{rss}");
    let cgroup = nmt::resident::Cgroup::read().unwrap();
    assert_eq!(metrics.get("nmt_cgroup_usage_bytes", &[]).is_some(), cgroup.is_some());
    assert_eq!(metrics.get("nmt_cgroup_limit_bytes", &[]), cgroup.and_then(|it| it.limit_bytes));
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
#[test]
fn the_resident_table_adds_up_and_joins_the_reports_text() {
    use nmt::resident::Owner;

    let request = tag("present").transient("visitor").unwrap();
    let _block = request.scope(|| std::hint::black_box(vec![1_u8; 4 << 20]));
    let resident = nmt::resident().unwrap();
    let text = nmt::report().prometheus() + &resident.prometheus();
    assert!(!text.contains("visitor"), "{text}");
    let metrics = Metrics::parse(&text);
    let owner = |name| metrics.get("nmt_resident_owner_bytes", &[name]);
    assert_eq!(metrics.sum("nmt_resident_owner_bytes", ""), resident.rss_bytes());
    assert_eq!(owner("c_heap"), Some(resident.bytes(Owner::CHeap)));
    assert_eq!(owner("tags"), Some(metrics.sum("nmt_resident_tag_bytes", "")));
    assert_eq!(metrics.get("nmt_resident_tag_bytes", &["present"]), Some(4 << 20));
}

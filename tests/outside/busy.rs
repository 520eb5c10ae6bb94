//! A process that is read while it works.

use std::collections::HashMap;
use std::hint::black_box;

use fastrand::Rng;
use serde_json::Value;

use crate::common::tag as named;
use crate::scene::serve;
use crate::support::*;
use crate::work::World;

/// `OUTSIDE_READS=5000` makes it a long run.
fn reads() -> usize {
    std::env::var("OUTSIDE_READS").map_or(25, |text| text.parse().unwrap())
}

fn soak() {
    let world: &World = Box::leak(Box::new(World::new()));
    for seed in 0..3 {
        let mut rng = Rng::with_seed(seed);
        std::thread::spawn(move || world.run(usize::MAX, &mut rng));
    }
    serve(|| {});
}

/// No figure has wrapped, the rows add up, and no lasting tag is missing.
fn assert_sound(summary: &Value) {
    let tags = list(&summary["tags"]);
    for (key, total) in summary["total"].as_object().unwrap() {
        let most = if key == "allocated_bytes" { 1 << 50 } else { 16 << 30 };
        assert!(number(total) < most, "{key} in {summary:#}");
        if !key.starts_with("peak") {
            assert_eq!(
                tags.iter().map(|tag| number(&tag["own"][key])).sum::<usize>(),
                number(total)
            );
        }
    }
    (0..48).for_each(|index| _ = tag(summary, &format!("soak/{}/{index}", index % 5)));
}

#[test]
fn the_soaks_workload_never_gives_a_wrapped_figure() {
    let child = Served::running(soak);
    let mut allocations = Vec::new();
    for _ in 0..reads() {
        let (summary, _) = json_and_notes(&["summary", &child.pid]);
        assert_sound(&summary);
        allocations.push(number(&tag(&summary, "soak")["total"]["allocations"]));
    }
    assert!(allocations.first() < allocations.last(), "{allocations:?}");
}

/// It is then in the middle of anything, and holds its locks, as in a deadlock.
#[test]
fn a_process_that_is_stopped_at_any_point_is_read() {
    let child = Served::running(soak);
    for _ in 0..reads() / 3 {
        std::thread::sleep(std::time::Duration::from_millis(10));
        child.signal(libc::SIGSTOP);
        child.wait_until_in("TZ");
        assert_sound(&json_and_notes(&["summary", &child.pid]).0);
        texts(&["map", &child.pid]);
        child.signal(libc::SIGCONT);
    }
}

/// A tag that was counted in its own row and in its parent's, or a shard in its own place and in its
/// node, would show far more than is ever live, or a count that falls at the next read.
#[test]
fn tags_that_close_and_threads_that_end_are_not_counted_twice() {
    let child = Served::running(|| {
        std::thread::spawn(|| {
            loop {
                let request = named("requests").transient("request").unwrap();
                let _charge = request.charge(1000);
                request.scope(|| (0..20).for_each(|_| drop(black_box(vec![1u8; 100]))));
            }
        });
        std::thread::spawn(|| {
            loop {
                let make = || named("threads").scope(|| black_box(vec![1u8; MIB]));
                drop(std::thread::spawn(make).join());
            }
        });
        eventually(|| ["requests", "threads"].iter().all(|it| named(it).usage().allocations > 0));
        serve(|| {});
    });
    let mut latest = HashMap::new();
    for _ in 0..2 * reads() {
        let metrics = texts(&["metrics", &child.pid]).0;
        let figure = |name: &str, tag: &str| -> usize {
            let series = format!("nmt_{name}{{tag=\"{tag}\"}} ");
            metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
        };
        assert!(figure("live_bytes", "threads") <= MIB, "{metrics}");
        assert!(figure("live_bytes", "requests") <= 64 << 10, "{metrics}");
        assert!(figure("external_bytes", "requests") <= 1000, "{metrics}");
        // One request may be in neither place, at the instant at which it closes.
        for (tag, slack) in [("requests", 20), ("threads", 0)] {
            let now = figure("allocations_total", tag);
            assert!(latest.insert(tag, now).unwrap_or(0) <= now + slack, "{tag}: {metrics}");
        }
    }
}

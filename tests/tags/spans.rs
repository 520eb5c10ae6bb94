//! The `tracing` layer.

use crate::child::alone;
use crate::{block, is_untagged, live, row, tag};
use nmt::{Tag, TagLayer};
use tracing::subscriber::with_default;
use tracing::{Instrument, Span, field, info_span, trace_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Identity, Layer, SubscriberExt};

/// With a log that takes only errors.
fn subscriber() -> impl tracing::Subscriber + Send + Sync {
    let log = Identity::new().with_filter(LevelFilter::ERROR);
    tracing_subscriber::registry().with(log).with(TagLayer::new())
}

fn span(name: &str) -> Span {
    trace_span!("work", nmt.tag = name)
}

fn current() -> String {
    Tag::current().name().into()
}

#[test]
fn a_span_that_asks_enters_its_tag_whatever_the_logs_filter() {
    with_default(subscriber(), || {
        let asking = span("traced/asks");
        assert!(is_untagged());
        let _held = asking.in_scope(|| (block(100), info_span!("plain").in_scope(|| block(11))));
        assert!(is_untagged());
        assert_eq!(asking.in_scope(|| asking.in_scope(current)), "traced/asks");
        assert_eq!(live(&tag("traced/asks")), 111);
    });
}

#[test]
fn the_name_may_be_displayed_or_recorded_later() {
    with_default(subscriber(), || {
        let shown = info_span!("work", nmt.tag = %format_args!("traced/{}", 7));
        assert_eq!(shown.in_scope(current), "traced/7");
        let late = info_span!("work", nmt.tag = field::Empty);
        assert!(late.in_scope(is_untagged));
        late.record("nmt.tag", "traced/late");
        assert_eq!(late.in_scope(current), "traced/late");
    });
}

#[test]
fn spans_may_be_left_in_any_order() {
    with_default(subscriber(), || {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let names = ["order/a", "order/b", "order/c", "order/d"];
            let mut open = Vec::from(names.map(|name| (name, span(name).entered())));
            while !open.is_empty() {
                drop(open.remove(random.usize(..open.len())));
                assert_eq!(current(), open.last().map_or("untagged", |it| it.0), "seed {seed}");
            }
        }
    });
}

#[test]
fn spans_left_out_of_order_do_not_keep_the_request_around_them_open() {
    with_default(subscriber(), || {
        let request = tag("around").transient("request").unwrap();
        request.scope(|| {
            let (first, second) = (span("around/a").entered(), span("around/b").entered());
            drop((first, second));
            assert_eq!(Tag::current(), request);
        });
        drop(request);
        assert!(row("around/request").is_none());
    });
}

#[test]
fn an_instrumented_task_has_its_tag_on_every_worker() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let work = |name: &'static str| async move {
        for _ in 0..100 {
            assert_eq!(current(), name);
            tokio::task::yield_now().await;
        }
    };
    let spawn = |name| runtime.spawn(work(name).instrument(span(name)));
    alone(|| {
        tracing::subscriber::set_global_default(subscriber()).unwrap();
        for task in ["task/a", "task/b", "task/c"].map(spawn) {
            runtime.block_on(task).unwrap();
        }
    });
}

#[test]
fn a_bad_name_enters_no_tag_and_is_reported_once() {
    let bad = || ["a//b", "nmt"].iter().for_each(|name| assert!(span(name).in_scope(is_untagged)));
    let stderr = alone(|| with_default(subscriber(), bad));
    assert!(stderr.lines().count() == 1 && stderr.contains("\"a//b\""), "{stderr}");
}

#[test]
fn asking_whether_a_level_is_enabled_does_not_hide_the_next_span() {
    // Interest is cached for the process, and other tests' subscribers would change it.
    alone(|| {
        let log = Identity::new().with_filter(LevelFilter::INFO);
        with_default(tracing_subscriber::registry().with(log).with(TagLayer::new()), || {
            for _ in 0..3 {
                assert!(tracing::enabled!(tracing::Level::INFO));
                let query = info_span!("q", nmt.tag = "db");
                assert_eq!(query.in_scope(current), "db");
                assert!(tracing::event_enabled!(tracing::Level::INFO));
                assert_eq!(info_span!(parent: &query, "row").in_scope(current), "db");
                assert!(!tracing::enabled!(tracing::Level::DEBUG));
            }
        });
    });
}

#[test]
fn a_descendant_has_its_nearest_ancestors_tag_on_any_thread_and_in_any_task() {
    alone(|| {
        tracing::subscriber::set_global_default(subscriber()).unwrap();
        let inner = span("family/outer").in_scope(|| span("family/inner"));
        let child = inner.in_scope(|| trace_span!("child"));
        let grandchild = info_span!(parent: &child, "grandchild", nmt.tag = field::Empty);
        let stranger = inner.in_scope(|| info_span!(parent: None, "stranger"));
        drop(inner);
        let elsewhere = |span: &Span| {
            std::thread::scope(|scope| scope.spawn(|| span.in_scope(current)).join().unwrap())
        };
        let names = [&child, &grandchild, &stranger].map(elsewhere);
        assert_eq!(names, ["family/inner", "family/inner", "untagged"]);

        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let work = async {
            for _ in 0..100 {
                assert_eq!(current(), "family/inner");
                tokio::task::yield_now().await;
            }
            block(1234)
        };
        let task = runtime.spawn(work.instrument(trace_span!(parent: &grandchild, "task")));
        let held = runtime.block_on(task).unwrap();
        let with_block = live(&tag("family/inner"));
        drop(held);
        assert_eq!(with_block - live(&tag("family/inner")), 1234);
    });
}

#[test]
fn a_descendant_sees_a_tag_that_is_recorded_later() {
    with_default(subscriber(), || {
        let late = info_span!("work", nmt.tag = field::Empty);
        let child = info_span!(parent: &late, "child");
        assert!(child.in_scope(is_untagged));
        late.record("nmt.tag", "family/late");
        assert_eq!(child.in_scope(current), "family/late");
    });
}

#[test]
fn a_descendant_keeps_a_tag_that_was_entered_inside_its_ancestor() {
    with_default(subscriber(), || {
        let request = tag("between").transient("request").unwrap();
        let inside = || request.scope(|| info_span!("step").in_scope(Tag::current));
        assert_eq!(span("between/ancestor").in_scope(inside), request);
    });
}

#[test]
fn spans_with_and_without_tags_may_be_left_in_any_order() {
    with_default(subscriber(), || {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let parents = ["mixed/a", "mixed/b"].map(|name| (name, span(name)));
            let mut open = Vec::new();
            for _ in 0..30 {
                let (name, parent) = &parents[random.usize(..2)];
                match random.u8(..4) {
                    0 => open.push((*name, span(name).entered())),
                    1 => open.push((*name, trace_span!(parent: parent, "child").entered())),
                    _ if open.is_empty() => {}
                    _ => drop(open.remove(random.usize(..open.len()))),
                }
                assert_eq!(current(), open.last().map_or("untagged", |it| it.0), "seed {seed}");
            }
            drop(open);
            assert!(is_untagged(), "seed {seed}");
        }
    });
}

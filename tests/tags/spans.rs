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

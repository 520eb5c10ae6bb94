//! Tags from `tracing` spans.

use super::{Entered, as_reader};
use crate::Tag;
use std::cell::RefCell;
use std::fmt;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

const FIELD: &str = "nmt.tag";

/// Enters a tag while a span with the field `nmt.tag` is entered.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let subscriber = tracing_subscriber::registry().with(nmt::TagLayer::new());
/// tracing::subscriber::with_default(subscriber, || {
///     let _span = tracing::trace_span!("compact", nmt.tag = "db/compaction").entered();
///     assert_eq!(nmt::Tag::current().name(), "db/compaction");
/// });
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct TagLayer;

impl TagLayer {
    /// The layer, with a filter of its own that asks for such spans at every level.
    ///
    /// Give the log's filter to the log's layer, with `with_filter`: a filter on the whole subscriber
    /// hides spans from every layer. A span whose value is no valid name enters no tag, and the first
    /// such value is reported on stderr.
    #[allow(clippy::new_ret_no_self, reason = "the filter is part of the layer")]
    pub fn new<S>() -> impl Layer<S> + Send + Sync
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let asks = |it: &Metadata<'_>| it.is_span() && it.fields().field(FIELD).is_some();
        Switch.with_filter(filter_fn(asks))
    }
}

struct Switch;

/// Kept in a span's extensions.
struct SpanTag(Tag);

thread_local! {
    static ENTERED: RefCell<Vec<(Id, Entered)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct Finder(Option<Tag>);

impl Visit for Finder {
    fn record_str(&mut self, field: &Field, name: &str) {
        static WARNING: std::sync::Once = std::sync::Once::new();
        if field.name() == FIELD {
            let warn = |error: &_| {
                WARNING.call_once(|| eprintln!("nmt: a span's {FIELD} is ignored: {error}"))
            };
            self.0 = Tag::named(name).inspect_err(warn).ok();
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == FIELD {
            self.record_str(field, &format!("{value:?}"));
        }
    }
}

fn remember<S>(id: &Id, context: &Context<'_, S>, record: impl FnOnce(&mut Finder))
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let mut finder = Finder::default();
    record(&mut finder);
    if let (Some(tag), Some(span)) = (finder.0, context.span(id)) {
        span.extensions_mut().replace(SpanTag(tag));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Switch {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        remember(id, &context, |finder| attributes.record(finder));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        remember(id, &context, |finder| values.record(finder));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let Some(tag) = span.extensions().get::<SpanTag>().map(|it| it.0.clone()) else { return };
        // While the thread's locals are being destroyed, spans enter no tag.
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            if entered.len() == entered.capacity() {
                as_reader(|| entered.reserve(8));
            }
            entered.push((id.clone(), tag.enter()));
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            let Some(at) = entered.iter().rposition(|(span, _)| span == id) else { return };
            if at + 1 == entered.len() {
                return entered.truncate(at);
            }
            // It is left out of order. The span above it stays current, and inherits its way back.
            entered[at].0 = entered[at + 1].0.clone();
            let (_, way_to_the_left_span) = entered.remove(at + 1);
            let current = Tag::current();
            drop(way_to_the_left_span);
            current.set_thread_default();
        });
    }
}

//! Tags from `tracing` spans.

use super::entered::{Entered, as_reader};
use crate::Tag;
use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Interest, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::LookupSpan;

const FIELD: &str = "nmt.tag";

/// Enters a tag while a span with the field `nmt.tag`, or a descendant of that span, is entered.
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
    /// The layer, with a filter of its own that asks for spans at every level, and for no event.
    ///
    /// Give the log's filter to the log's layer, with `with_filter`: a filter on the whole subscriber
    /// hides spans from every layer. A span whose value is no valid name enters no tag, and the first
    /// such value is reported on stderr.
    ///
    /// After the subscriber's `init`, call `log::set_max_level` with your log's level. `init` sets the
    /// `log` crate's level to that of the most verbose span, which switches on every `log::trace!`.
    #[allow(clippy::new_ret_no_self, reason = "the filter is part of the layer")]
    pub fn new<S>() -> impl Layer<S> + Send + Sync
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        Switch.with_filter(AllSpans)
    }
}

/// Any span may have a tagged ancestor, and a filter is not told which parent a span will have.
struct AllSpans;

impl<S> Filter<S> for AllSpans {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        metadata.is_span()
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        // With `always`, tracing may skip the filters and act on the verdicts that they last left on
        // this thread. After `tracing::enabled!` this filter's is "no", and the span would be missed.
        if metadata.is_span() { Interest::sometimes() } else { Interest::never() }
    }
}

struct Switch;

/// Kept in the extensions of each span that declares the field, and of its descendants.
#[derive(Clone)]
struct Tagging {
    own: Option<Tag>,
    /// The nearest ancestor that declares the field. It lives as long as this span does, and is asked
    /// at each entry, because it may record its value late.
    ancestor: Option<Id>,
}

/// A span with a tag, own or inherited, that this thread is in.
struct Entry {
    span: Id,
    tag: Tag,
    /// `None` if entering the span left the current tag alone, since it inherits that of the previous
    /// entry.
    guard: Option<Entered>,
}

thread_local! {
    static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct Finder(Option<Tag>);

impl Visit for Finder {
    fn record_str(&mut self, field: &Field, name: &str) {
        /// Only one thread's swap finds it false, whatever the ordering.
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        if field.name() == FIELD {
            let warn = |error: &_| {
                if !HAS_WARNED.swap(true, Relaxed) {
                    crate::os::write_stderr(&format!(
                        "nmt: a span's {FIELD} is ignored: {error}\n"
                    ));
                }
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

fn declares_field(metadata: &Metadata<'_>) -> bool {
    metadata.fields().field(FIELD).is_some()
}

fn tag_in(record: impl FnOnce(&mut Finder)) -> Option<Tag> {
    let mut finder = Finder::default();
    record(&mut finder);
    finder.0
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Switch {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let ancestor = span.parent().and_then(|parent| {
            if declares_field(parent.metadata()) {
                return Some(parent.id());
            }
            parent.extensions().get::<Tagging>()?.ancestor.clone()
        });
        let declares = declares_field(span.metadata());
        if declares || ancestor.is_some() {
            let own = if declares { tag_in(|finder| attributes.record(finder)) } else { None };
            as_reader(|| span.extensions_mut().replace(Tagging { own, ancestor }));
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(tag) = tag_in(|finder| values.record(finder))
            && let Some(span) = context.span(id)
            && let Some(tagging) = span.extensions_mut().get_mut::<Tagging>()
        {
            tagging.own = Some(tag);
        }
    }

    // Not inlined, since a coroutine's next call may be on another thread.
    #[inline(never)]
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let tagging = |id: &Id| context.span(id)?.extensions().get::<Tagging>().cloned();
        let lineage = std::iter::successors(tagging(id), |it| tagging(it.ancestor.as_ref()?));
        let Some((steps, tag)) = lineage.enumerate().find_map(|(steps, it)| Some((steps, it.own?)))
        else {
            return;
        };
        // While the thread's locals are being destroyed, spans enter no tag.
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            if entered.len() == entered.capacity() {
                as_reader(|| entered.reserve(8));
            }
            // A span that is entered inside the one whose tag it inherits leaves the current tag
            // alone. Otherwise each instrumented function would undo a tag that the program entered
            // in between.
            let is_inside = steps > 0 && entered.last().is_some_and(|last| last.tag == tag);
            let guard = (!is_inside).then(|| tag.enter());
            entered.push(Entry { span: id.clone(), tag, guard });
        });
    }

    #[inline(never)]
    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            let Some(at) = entered.iter().rposition(|entry| entry.span == *id) else { return };
            let Some(guard) = entered.remove(at).guard else { return };
            let Some(above) = entered.get_mut(at) else { return drop(guard) };
            // A later span is still entered, so the current tag must stay. That span's guard would
            // restore the tag of the one being left, so it gets this one's guard instead.
            if let Some(obsolete) = above.guard.replace(guard) {
                let current = Tag::current();
                drop(obsolete);
                current.set_thread_default();
            }
        });
    }
}

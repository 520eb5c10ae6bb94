//! Doubly linked lists of spans. A span is in at most one, under its heap's lock.

use super::Span;
use crate::os::Link;

pub(super) struct SpanList(Link<Span>);

impl SpanList {
    pub(super) const fn new() -> SpanList {
        SpanList(Link::none())
    }

    /// The span that came in last. Without the lock it is a hint.
    pub(super) fn first(&self) -> Option<&'static Span> {
        self.0.get()
    }

    /// The latest first. The span that was just yielded may be taken out.
    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Span> + use<> {
        let mut cursor = self.first();
        std::iter::from_fn(move || cursor.inspect(|span| cursor = span.next.get()))
    }

    pub(super) fn push(&self, span: &'static Span) {
        if let Some(first) = self.first() {
            first.previous.set(Some(span));
        }
        span.previous.set(None);
        self.0.push(span, |span| &span.next);
    }

    pub(super) fn remove(&self, span: &Span) {
        let (previous, next) = (span.previous.get(), span.next.get());
        previous.map_or(&self.0, |it| &it.next).set(next);
        if let Some(next) = next {
            next.previous.set(previous);
        }
    }
}

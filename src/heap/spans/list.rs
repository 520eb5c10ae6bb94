//! Circular lists of spans, linked through their descriptors. They change under their depot's lock.

use super::descriptor::Span;
use crate::os::Solo;
use crate::tracker::zeroable;

/// A span is in at most one list of each `CHAIN`.
pub(crate) struct SpanList<const CHAIN: usize>(Solo<u32>);

/// The spans of a depot that may have pages to give back, from the oldest to the latest.
pub(crate) type ByAge = SpanList<0>;
/// Spans with free blocks, of one tenant and class.
pub(crate) type ByClass = SpanList<1>;

zeroable!(ByClass { 0 });

const NEXT: usize = 0;
const PREVIOUS: usize = 1;

impl<const CHAIN: usize> SpanList<CHAIN> {
    pub(crate) const fn new() -> Self {
        SpanList(Solo::<u32>::new(0))
    }

    /// Without the lock it is a hint.
    #[inline]
    pub(crate) fn first(&self) -> Option<Span> {
        Span::numbered(self.0.get())
    }

    /// The last span, unless that is the only one. Without the lock it is a hint.
    pub(crate) fn last_of_several(&self) -> Option<Span> {
        let last = self.first()?.0.links[CHAIN][PREVIOUS].get();
        Span::numbered(last).filter(|_| last != self.0.get())
    }

    #[inline]
    pub(crate) fn push_front(&self, span: Span) {
        self.push_back(span);
        self.0.set(span.number());
    }

    #[inline]
    pub(crate) fn push_back(&self, span: Span) {
        let (number, first) = (span.number(), self.0.get());
        let Some(head) = Span::numbered(first) else {
            span.0.links[CHAIN].iter().for_each(|link| link.set(number));
            return self.0.set(number);
        };
        let last = head.0.links[CHAIN][PREVIOUS].get();
        span.0.links[CHAIN][NEXT].set(first);
        span.0.links[CHAIN][PREVIOUS].set(last);
        head.0.links[CHAIN][PREVIOUS].set(number);
        Self::point(last, NEXT, number);
    }

    #[inline]
    pub(crate) fn remove(&self, span: Span) {
        let (next, previous) =
            (span.0.links[CHAIN][NEXT].get(), span.0.links[CHAIN][PREVIOUS].get());
        if next == span.number() {
            return self.0.set(0);
        }
        Self::point(previous, NEXT, next);
        Self::point(next, PREVIOUS, previous);
        if self.0.get() == span.number() {
            self.0.set(next);
        }
    }

    #[inline(always)]
    fn point(from: u32, side: usize, to: u32) {
        if let Some(span) = Span::numbered(from) {
            span.0.links[CHAIN][side].set(to);
        }
    }
}

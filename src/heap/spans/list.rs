//! Circular lists of spans, linked through their descriptors. They change under their heap's lock.

use super::Span;
use crate::os::Solo;
use crate::tracker::zeroable;

/// A span is in at most one list of each `CHAIN`.
pub(crate) struct SpanList<const CHAIN: usize>(Solo<u32>);

/// All of a heap's spans in one role, from the latest to the oldest.
pub(crate) type ByAge = SpanList<0>;
/// The spans with room that an account has for one class, the best first.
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

    pub(crate) fn last(&self) -> Option<Span> {
        Span::numbered(self.first()?.links(CHAIN)[PREVIOUS].get())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Span> {
        std::iter::successors(self.first(), |span| {
            Some(span.links(CHAIN)[NEXT].get())
                .filter(|it| *it != self.0.get())
                .and_then(Span::numbered)
        })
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
            span.links(CHAIN).iter().for_each(|link| link.set(number));
            return self.0.set(number);
        };
        let last = head.links(CHAIN)[PREVIOUS].get();
        span.links(CHAIN)[NEXT].set(first);
        span.links(CHAIN)[PREVIOUS].set(last);
        head.links(CHAIN)[PREVIOUS].set(number);
        Self::point(last, NEXT, number);
    }

    #[inline]
    pub(crate) fn remove(&self, span: Span) {
        let (next, previous) = (span.links(CHAIN)[NEXT].get(), span.links(CHAIN)[PREVIOUS].get());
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
            span.links(CHAIN)[side].set(to);
        }
    }
}

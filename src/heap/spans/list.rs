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

    pub(crate) fn push_front(&self, span: Span) {
        self.push_back(span);
        self.0.set(span.number());
    }

    pub(crate) fn push_back(&self, span: Span) {
        let (first, last) = (self.first().unwrap_or(span), self.last().unwrap_or(span));
        Self::join(last, span);
        Self::join(span, first);
        self.0.set(first.number());
    }

    pub(crate) fn remove(&self, span: Span) {
        let [next, previous] = span.links(CHAIN).each_ref().map(|link| Span::numbered(link.get()));
        if let (Some(next), Some(previous)) = (next, previous) {
            Self::join(previous, next);
            if self.0.get() == span.number() {
                self.0.set(if next.number() == span.number() { 0 } else { next.number() });
            }
        }
    }

    fn join(earlier: Span, later: Span) {
        earlier.links(CHAIN)[NEXT].set(later.number());
        later.links(CHAIN)[PREVIOUS].set(earlier.number());
    }
}

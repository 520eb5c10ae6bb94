//! The empty spans that a heap keeps while it cycles through them.
//!
//! Their blocks stay linked, so using one again needs neither the page lock nor carving. A heap
//! starts with no allowance, and earns it by needing spans after it gave some back. So a first
//! spike leaves none behind.

use super::list::SpanList;
use super::{Account, Class, Span};

const MAX_ALLOWANCE: usize = 2 << 20;

pub(super) struct Spares {
    spans: SpanList,
    bytes: usize,
    allowance: usize,
    /// Bytes of empty spans that found no room here, and have not been missed yet.
    turned_away: usize,
}

impl Spares {
    pub(super) const fn new() -> Spares {
        Spares { spans: SpanList::new(), bytes: 0, allowance: 0, turned_away: 0 }
    }

    /// Keeps an empty span that is in no list, if there is room.
    pub(super) fn offer(&mut self, span: &'static Span) -> bool {
        let len = span.class().span_len();
        let fits = self.bytes + len <= self.allowance;
        if fits {
            self.bytes += len;
            self.spans.push(span);
        } else {
            self.turned_away = MAX_ALLOWANCE.min(self.turned_away + len);
        }
        fits
    }

    /// The latest span that `account` can use for `class`.
    pub(super) fn take(&mut self, account: &Account, class: Class) -> Option<&'static Span> {
        let suits = |span: &&Span| span.class() == class && span.is_dedicated_to(account);
        self.spans.iter().find(suits).inspect(|span| self.remove(span))
    }

    pub(super) fn take_oldest(&mut self) -> Option<&'static Span> {
        self.spans.iter().last().inspect(|span| self.remove(span))
    }

    fn remove(&mut self, span: &Span) {
        self.bytes -= span.class().span_len();
        self.spans.remove(span);
    }

    /// The heap needs a new span of `len` bytes.
    pub(super) fn note_need(&mut self, len: usize) {
        let missed = len.min(self.turned_away);
        self.turned_away -= missed;
        self.allowance = MAX_ALLOWANCE.min(self.allowance + missed);
    }

    /// Makes the heap earn its allowance anew. The caller then takes every span out.
    pub(super) fn forfeit(&mut self) {
        (self.allowance, self.turned_away) = (0, 0);
    }
}

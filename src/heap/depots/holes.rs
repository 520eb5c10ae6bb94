//! Giving back the free pages between the survivors of a span.

use super::depot::Depot;
use super::epoch::LIFETIME;
use crate::heap::pages::Advising;
use crate::heap::spans::Tenant;
use crate::tracker::{Counts, tags};

/// What a sweep takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// What has gone unused for some epochs.
    Expired,
    Everything,
}

/// One free purges the holes of at most so many spans.
const OVERDUE_SPANS: usize = 16;

impl Depot {
    /// After a mass free with survivors, decay alone would need minutes of short steps in a process
    /// that does little. So the freeing thread purges, as it does for whole pages.
    #[cold]
    pub(super) fn purge_overdue(self) {
        if let Some(advising) = Advising::try_begin() {
            (0..OVERDUE_SPANS).all(|_| self.purge_next(&advising, Reach::Expired));
        }
    }

    /// Looks at the span that has been aging for longest, and says whether there was one within reach.
    pub(crate) fn purge_next(self, advising: &Advising, reach: Reach) -> bool {
        let mut locked = self.lock();
        let is_due = |(_, age): &(_, u32)| reach == Reach::Everything || *age >= LIFETIME;
        let Some((span, _)) = locked.oldest().filter(is_due) else { return false };
        let gain = locked.span(span).holes().bytes().saturating_sub(span.purged_bytes());
        // A purge breaks up a huge page, which a page or so in a busy heap is not worth.
        let least = if reach == Reach::Everything { 1 } else { span.class().span_len() / 8 };
        if gain == 0 || gain + span.purged_bytes() < least {
            locked.end_aging(span);
            return true;
        }
        let tenant = span.tenant();
        let freed = locked.purge_holes(span, advising);
        if let Tenant::Tag(tag) = tenant {
            tags::apply(tag, &Counts::lent(freed.from_span.wrapping_neg()));
        }
        true
    }

    /// An upper bound on the calls of `purge_next` that the spans of this moment need.
    pub(crate) fn aging(self) -> usize {
        self.lock().stock.aging_bytes / crate::heap::pages::SLICE
    }
}

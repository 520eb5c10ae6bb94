//! Taking a batch of blocks from a depot, and giving one back.

use super::depot::{Depot, Locked};
use super::pool::Pool;
use crate::heap::pages::{self, Cohort, Forecast, Need, SLICE};
use crate::heap::spans::{Class, FreeBlocks, Span, Tenant};
use crate::os::Errno;

/// Which blocks a thread wants.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub tenant: Tenant,
    pub class: Class,
    /// Whether it has taken so many that a new span is likely to be filled.
    pub is_growing: bool,
}

/// What a thread has got.
#[derive(Clone, Copy)]
pub(crate) struct Batch {
    /// At least one.
    pub count: usize,
    /// Whether all the blocks hold zeroes.
    pub is_pristine: bool,
    /// The committed bytes that the tenant's spans have gained.
    pub gained: usize,
}

/// What has come of giving blocks back, all of one tenant.
#[derive(Clone, Copy, Default)]
#[must_use = "the tenant's figures would be wrong"]
pub(crate) struct Moved {
    /// The committed bytes that the tenant's spans have lost.
    pub lost: usize,
    /// The bytes that went to the page heap, and may call for a purge.
    to_pages: usize,
    /// A depot with nearly empty spans that should not wait for decay.
    overdue: Option<Depot>,
}

impl Moved {
    /// Gives the system what is due, in bounded time. No lock may be held.
    #[inline]
    pub(crate) fn purge(self) {
        self.overdue.inspect(|depot| depot.purge_overdue());
        pages::purge::excess(self.to_pages + if self.overdue.is_some() { SLICE } else { 0 });
    }
}

impl Order {
    fn pages(self) -> Need {
        let forecast = match self.is_growing {
            false => Forecast::Started,
            true if self.class.is_small() => Forecast::Filled,
            true => Forecast::Like(Cohort::of(self.class.size(), false)),
        };
        Need { len: self.class.span_len(), align: SLICE, forecast }
    }
}

impl Depot {
    /// Writes the addresses of free blocks to the start of `out`, which is not empty. Nothing else
    /// leads to those blocks afterwards. No lock may be held.
    #[inline]
    pub(crate) fn take(self, order: Order, out: &mut [usize]) -> Result<Batch, Errno> {
        let shelf = &self.shelves(Pool::of(order.tenant)).resident[order.class];
        let (mut locked, mut batch) =
            (self.lock(), Batch { count: 0, is_pristine: true, gained: 0 });
        if shelf.first().is_none() {
            (locked, batch.gained) = locked.restock(order)?;
        }
        while let Some(span) = shelf.first().filter(|_| batch.count < out.len()) {
            let count = span.free_count().min(out.len() - batch.count);
            batch.is_pristine &= locked.span(span).take(&mut out[batch.count..][..count]);
            batch.count += count;
            locked.note_taken(span);
        }
        Ok(batch)
    }
}

impl Locked {
    /// Puts a span on the empty resident shelf, and returns the committed bytes that the tenant gains.
    /// Memory that is resident comes first, and then holes, and then new pages.
    #[inline(never)]
    fn restock(mut self, order: Order) -> Result<(Locked, usize), Errno> {
        let (pool, class, depot) = (Pool::of(order.tenant), order.class, self.depot);
        // A depot's first span is the one that its threads are allocating from.
        if self.take_from_another(|other| other.shelves(pool).resident[class].last_of_several()) {
            return Ok((self, 0));
        }
        let purged = |depot: Depot| depot.shelves(pool).purged[class].first();
        if (purged(depot).is_some() || self.take_from_another(purged))
            && let Some(span) = purged(depot)
        {
            let gained = span.purged_bytes();
            pages::recommit(span.extent(), gained)?;
            self.shelf(span).remove(span);
            self.span(span).set_purged_bytes(0);
            self.shelf(span).push_front(span);
            self.renew_age(span);
            return Ok((self, gained));
        }
        let taken = match self.take_cached(order.pages()) {
            Some(run) => pages::Taken::used(run),
            None => {
                drop(self);
                let taken = pages::take(order.pages())?;
                self = depot.lock();
                taken
            }
        };
        self.open(taken, class, order.tenant);
        Ok((self, class.span_len()))
    }

    /// Takes over the span that `find` gives for some other depot, and says whether there was one.
    fn take_from_another(&mut self, find: impl Fn(Depot) -> Option<Span>) -> bool {
        // The first look needs no lock. The lock is only tried, since this thread holds one of its rank.
        let mut offers = self.depot.others().filter(|other| find(*other).is_some());
        let found = offers.find_map(|other| Some((other.try_lock()?, find(other)?)));
        found.map(|(mut other, span)| self.take_over(&mut other, span)).is_some()
    }
}

/// Returns blocks to their spans. No lock may be held.
#[inline]
pub(crate) fn give_back(blocks: FreeBlocks) -> Moved {
    let (mut moved, mut overdue) = (Moved::default(), None);
    blocks.sort_out(
        |number| Depot::numbered(number).lock(),
        |locked, span, blocks| {
            if locked.has(span) {
                let is_shelved = span.free_count() > 0;
                locked.span(span).put(blocks);
                let freed = locked.note_returned(span, is_shelved);
                moved.lost += freed.from_span;
                moved.to_pages += freed.to_pages;
                if freed.is_overdue {
                    overdue = Some(locked.depot);
                }
            }
        },
    );
    Moved { overdue, ..moved }
}

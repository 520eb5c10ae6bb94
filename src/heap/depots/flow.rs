//! Taking a batch of blocks from a depot, and giving one back.

use super::depot::{Depot, Locked};
use super::pool::Pool;
use crate::heap::pages::{self, Cohort, Forecast, Need, SLICE};
use crate::heap::spans::{ByClass, Class, FreeBlocks, Span, Tenant};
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

/// A locked depot that has a free block for an order.
pub(crate) struct Stocked {
    locked: Locked,
    shelf: &'static ByClass,
    gained: usize,
}

impl Depot {
    /// Locks the depot, and gets it a span for `order` if it has none. No lock may be held.
    ///
    /// It is apart from [`Stocked::take`], so that the frames of the two do not add up.
    #[inline(always)]
    pub(crate) fn stock(self, order: Order) -> Result<Stocked, Errno> {
        let shelf = &self.shelves(Pool::of(order.tenant)).resident[order.class];
        let (mut locked, mut gained) = (self.lock(), order.class.span_len());
        if shelf.first().is_some() {
            gained = 0;
        } else if let Some(refilled) = locked.restock(order)? {
            gained = refilled;
        } else {
            drop(locked);
            locked = self.open_on_new_pages(order)?;
        }
        Ok(Stocked { locked, shelf, gained })
    }

    #[inline(never)]
    fn open_on_new_pages(self, order: Order) -> Result<Locked, Errno> {
        let taken = pages::take(&order.pages())?;
        let mut locked = self.lock();
        locked.open(taken, order.class, order.tenant);
        Ok(locked)
    }
}

impl Stocked {
    /// Writes the addresses of free blocks to the start of `out`, which is not empty. Nothing else
    /// leads to those blocks afterwards.
    #[inline]
    pub(crate) fn take(mut self, out: &mut [usize]) -> Batch {
        let mut batch = Batch { count: 0, is_pristine: true, gained: self.gained };
        while let Some(span) = self.shelf.first().filter(|_| batch.count < out.len()) {
            let count = span.free_count().min(out.len() - batch.count);
            batch.is_pristine &= self.locked.span(span).take(&mut out[batch.count..][..count]);
            batch.count += count;
            self.locked.note_taken(span);
        }
        batch
    }
}

impl Locked {
    /// Puts a span on the empty resident shelf, and returns the committed bytes that the tenant gains.
    /// Memory that is resident comes first, and then holes. `None` means that it takes new pages.
    #[inline(never)]
    fn restock(&mut self, order: Order) -> Result<Option<usize>, Errno> {
        let (pool, class, depot) = (Pool::of(order.tenant), order.class, self.depot);
        // A depot's first span is the one that its threads are allocating from.
        if self.take_from_another(|other| other.shelves(pool).resident[class].last_of_several()) {
            return Ok(Some(0));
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
            return Ok(Some(gained));
        }
        let Some(run) = self.take_cached(order.pages()) else { return Ok(None) };
        self.open(pages::Taken::used(run), class, order.tenant);
        Ok(Some(class.span_len()))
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

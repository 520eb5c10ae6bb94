//! What one heap keeps for one tag: the counters, the blocks at hand, and the spans that they are from.

use super::Heap;
use super::directory::PAGES;
use super::heap::NO_HEAP;
use crate::heap::spans::{ByClass, Class, Descriptor, FreeList, PerClass, Span};
use crate::os::{Link, Solo};
use crate::tracker::shard::Shard;
use crate::tracker::{Slab, TagId, zeroable};

pub(super) static ACCOUNTS: Slab<Account> = Slab::new();
static POOLS: Slab<Pool> = Slab::new();

/// Purges a bounded amount of the heaps' unused metadata, and says whether more is left.
pub(crate) fn shrink_metadata() -> bool {
    ACCOUNTS.shrink() || POOLS.shrink() || PAGES.shrink()
}

/// Unless a field says otherwise, only the thread that holds the heap writes it.
#[repr(C, align(64))]
pub(crate) struct Account {
    pub shard: Shard,
    /// The heap's account whose spans this tag shares with others.
    pub(super) shared: Link<Account>,
    /// Each class's slow calls on shared spans since it was last considered, or [`DEDICATED`]. It only
    /// steers allocations, so a race on it does no harm.
    heat: PerClass<Solo<u8>>,
    /// Free blocks of each class's current span, and before them a few that the bin keeps.
    /// They change during a turn, or under [`Held`].
    ///
    /// [`Held`]: super::proof::Held
    pub(super) bins: PerClass<FreeList>,
    /// Under the heap's lock: whether the bin may begin to keep blocks. It never may without a current
    /// span, through which decay finds it.
    pub(super) keeps: PerClass<Solo<u8>>,
    pub(super) heap: Link<Heap>,
    /// Made with its first span. Any thread may read it.
    pub(super) pool: Link<Pool>,
    /// The next in the heap's list of lasting, attached or spare accounts.
    pub(super) next: Link<Account>,
    /// Under the heap's lock: its place among the accounts that may have credit.
    pub(super) next_credited: Link<Account>,
    pub(super) is_credited: Solo<u8>,
    /// For a transient tag: the guards that will restore it, plus one if it is current.
    pub(super) holds: Solo<u32>,
    /// The profiler samples the block that takes the shard's `allocated_bytes` past this.
    pub sample_at: Solo<u64>,
    /// The profiler's setting under which `sample_at` was drawn.
    pub sample_setting: Solo<u64>,
}

zeroable!(Account {
    shard,
    shared,
    heat,
    bins,
    keeps,
    heap,
    pool,
    next,
    next_credited,
    is_credited,
    holds,
    sample_at,
    sample_setting
});

/// The spans that an account allocates from. It changes under the heap's lock.
pub(super) struct Pool {
    pub current: PerClass<Link<Descriptor>>,
    pub with_room: PerClass<ByClass>,
    /// How many spans there are in any role.
    pub spans: PerClass<Solo<u32>>,
}

zeroable!(Pool { current, with_room, spans });

/// Whose blocks a span holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenant {
    Tag(TagId),
    Shared(Lifetime),
}

/// Transient tags share spans only with each other. Otherwise a few lasting blocks would pin all the
/// pages that a request had filled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lifetime {
    Lasting,
    Transient,
}

/// The class has dedicated spans.
const DEDICATED: u8 = u8::MAX;

impl Account {
    pub(super) const fn new() -> Account {
        Account {
            shard: Shard::new(),
            shared: Link::none(),
            heat: PerClass([const { Solo::<u8>::new(0) }; Class::COUNT]),
            bins: PerClass([const { FreeList::new() }; Class::COUNT]),
            keeps: PerClass([const { Solo::<u8>::new(0) }; Class::COUNT]),
            heap: Link::none(),
            pool: Link::none(),
            next: Link::none(),
            next_credited: Link::none(),
            is_credited: Solo::<u8>::new(0),
            holds: Solo::<u32>::new(0),
            sample_at: Solo::<u64>::new(0),
            sample_setting: Solo::<u64>::new(0),
        }
    }

    const fn sentinel() -> Account {
        Account { shared: Link::to(&NO_HEAP.shared[0]), heap: Link::to(&NO_HEAP), ..Account::new() }
    }

    /// A new account of `heap`, which has no tag yet.
    pub(super) fn take(heap: &'static Heap, lifetime: Lifetime) -> Option<&'static Account> {
        let account = ACCOUNTS.take()?;
        account.shared.set(Some(&heap.shared[lifetime as usize]));
        account.heap.set(Some(heap));
        account.sample_setting.set(0);
        account.heat.0.iter().for_each(|heat| heat.set(0));
        Some(account)
    }

    /// Ends an account that has no span and no credit, and that nothing leads to any more.
    pub(super) fn give_back(&'static self) {
        self.shard.detach();
        self.pool.get().inspect(|pool| POOLS.give_back(pool));
        self.pool.set(None);
        ACCOUNTS.give_back(self);
    }

    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    /// The pool, which is made now if need be. The caller has the heap's lock.
    pub(super) fn make_pool(&self) -> Option<&'static Pool> {
        if self.pool.get().is_none() {
            self.pool.set(POOLS.take());
        }
        self.pool.get()
    }

    #[inline(always)]
    pub(super) fn current(&self, class: Class) -> Option<Span> {
        self.pool.get()?.current[class].get().map(Span::from)
    }

    #[inline(always)]
    pub(super) fn is_dedicated(&self, class: Class) -> bool {
        self.heat[class].get() == DEDICATED
    }

    pub(super) fn dedicate(&self, class: Class) {
        self.heat[class].set(DEDICATED);
    }

    /// Sends the class to shared spans, where it counts as having made `slow_calls`.
    pub(super) fn share(&self, class: Class, slow_calls: u8) {
        self.heat[class].set(slow_calls);
    }

    /// Notes a slow call on shared spans, and returns how many there have been.
    pub(super) fn count_slow_call(&self, class: Class) -> u8 {
        self.heat[class].add(1);
        self.heat[class].get()
    }
}

/// Current in place of a tag for whose account there was no metadata. Nothing is allocated until
/// there is, since the block would count for the wrong tag, and escape its budget.
pub(super) static STARVED: Account = Account::sentinel();

/// The account of a thread that must take the slow paths: it has no credit and no blocks.
pub(super) static NO_ACCOUNT: Account = Account::sentinel();

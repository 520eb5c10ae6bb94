//! What one heap keeps for one tag: the counters, and the blocks at hand.

use super::block::FreeList;
use super::class::PerClass;
use super::list::SpanList;
use super::{Class, Heap, NO_HEAP, Span};
use crate::os::{Link, Solo};
use crate::tracker::shard::Shard;

/// Unless a field says otherwise, only the thread that holds the heap touches it.
#[repr(C, align(64))]
pub(crate) struct Account {
    pub shard: Shard,
    /// Free blocks of each class's current span.
    pub bins: PerClass<FreeList>,
    heap: Link<Heap>,
    /// Made with its first span. Any thread may read it.
    pub(super) pool: Link<Pool>,
    /// Each class's slow calls on shared spans since it was last considered, or [`HOT`].
    heat: PerClass<Solo<u8>>,
    /// The next in the heap's list of lasting, attached or spare accounts.
    pub(super) next: Link<Account>,
    /// For a transient tag: the guards that will restore it, plus one if it is current.
    pub holds: Solo<u32>,
    /// The profiler samples the block that takes the shard's `allocated_bytes` past this.
    pub sample_at: Solo<u64>,
    /// The profiler's setting under which `sample_at` was drawn.
    pub sample_setting: Solo<u64>,
}

// The fast paths reach the counters and the bins from one register.
static_assertions::const_assert_eq!(std::mem::offset_of!(Account, shard), 0);
static_assertions::const_assert!(std::mem::offset_of!(Account, bins) <= 128);

/// The spans of an account. Written under the heap's lock.
pub(super) struct Pool {
    pub current: PerClass<Link<Span>>,
    pub partial: PerClass<SpanList>,
    /// How many there are in any role.
    pub spans: PerClass<Solo<u32>>,
}

impl Pool {
    pub(super) const fn new() -> Pool {
        Pool {
            current: PerClass([const { Link::none() }; Class::COUNT]),
            partial: PerClass([const { SpanList::new() }; Class::COUNT]),
            spans: PerClass([const { Solo::<u32>::new(0) }; Class::COUNT]),
        }
    }
}

/// The class has spans of its own.
const HOT: u8 = u8::MAX;

impl Account {
    pub(super) const fn new(heap: Link<Heap>) -> Account {
        Account {
            shard: Shard::new(),
            bins: PerClass([const { FreeList::new() }; Class::COUNT]),
            heap,
            pool: Link::none(),
            heat: PerClass([const { Solo::<u8>::new(0) }; Class::COUNT]),
            next: Link::none(),
            holds: Solo::<u32>::new(0),
            sample_at: Solo::<u64>::new(0),
            sample_setting: Solo::<u64>::new(0),
        }
    }

    pub(super) fn join(&self, heap: &'static Heap) {
        self.heap.set(Some(heap));
    }

    #[inline]
    pub(crate) fn heap(&self) -> &'static Heap {
        self.heap.get().unwrap_or(&NO_HEAP)
    }

    #[inline(always)]
    pub(crate) fn is_hot(&self, class: Class) -> bool {
        self.heat[class].get() == HOT
    }

    pub(super) fn set_hot(&self, class: Class, hot: bool) {
        self.heat[class].set(if hot { HOT } else { 0 });
    }

    /// Notes a slow call for a cold class, and returns how many there have been.
    pub(super) fn warm(&self, class: Class) -> u8 {
        self.heat[class].add(1);
        self.heat[class].get()
    }
}

/// Current in place of a tag for whose account there was no metadata. Nothing is allocated until
/// there is, since the block would count for the wrong tag, and escape its budget.
pub(crate) static STARVED: Account = Account::new(Link::to(&NO_HEAP));

/// The account of a thread that must take the slow paths: it has no credit and no blocks.
pub(crate) static NO_ACCOUNT: Account = Account::new(Link::to(&NO_HEAP));

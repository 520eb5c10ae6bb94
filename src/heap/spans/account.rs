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
    /// Made with its first span, under the heap's lock.
    pub(super) pool: Link<Pool>,
    /// Each class's blocks from shared spans so far, or [`HOT`].
    heat: PerClass<Solo<u16>>,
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
static_assertions::const_assert_eq!(memoffset::offset_of!(Account, shard), 0);
static_assertions::const_assert!(memoffset::offset_of!(Account, bins) <= 128);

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
const HOT: u16 = u16::MAX;
/// A class may have spans of its own after this many blocks.
const EARNED: u16 = 256;

impl Account {
    pub(super) const fn new(heap: Link<Heap>) -> Account {
        Account {
            shard: Shard::new(),
            bins: PerClass([const { FreeList::new() }; Class::COUNT]),
            heap,
            pool: Link::none(),
            heat: PerClass([const { Solo::<u16>::new(0) }; Class::COUNT]),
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

    /// Whether the next block comes from a shared span and leaves the class cold. If so, it is noted.
    #[inline(always)]
    pub(crate) fn stays_cold(&self, class: Class) -> bool {
        if self.shard.tag().is_transient() {
            return true;
        }
        let heat = self.heat[class].get();
        if heat < EARNED {
            self.heat[class].set(heat + 1);
        }
        heat < EARNED
    }

    /// Notes a block from a shared span, and says whether the class has earned spans of its own.
    #[inline(always)]
    pub(super) fn warm(&self, class: Class) -> bool {
        self.heat[class].add(1);
        self.heat[class].get() >= EARNED
    }
}

/// Current in place of a tag for whose account there was no metadata. Nothing is allocated under it,
/// since the block would count for the wrong tag, and escape its budget.
pub(crate) static STARVED: Account = Account::new(Link::to(&NO_HEAP));

/// The account of a thread that must take the slow paths: it has no credit and no blocks.
pub(crate) static NO_ACCOUNT: Account = Account::new(Link::to(&NO_HEAP));

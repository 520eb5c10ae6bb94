//! A heap: the accounts and spans of one thread at a time.

use super::account::{Account, Lifetime, Tenant};
use super::directory::Directory;
use super::lists::Lists;
use super::promotion::Promotion;
use crate::heap::spans::FreeList;
use crate::os::{Link, Lock, Solo};

/// Heaps are never destroyed, so a span's heap can always be locked. Unless a field says otherwise,
/// only the thread that holds the heap writes it.
#[repr(C, align(64))]
pub(crate) struct Heap {
    pub(super) directory: Directory,
    /// By [`Lifetime`]: the holders of the spans that tags share. They count nothing.
    pub(super) shared: [Account; 2],
    /// Kept blocks on their way back to their spans, which may be other heaps' by now. It is empty
    /// unless a `Held` is there.
    pub(super) outbox: FreeList,
    pub(super) promotion: Promotion,
    /// Slow calls so far. Other threads tell from it whether the heap's thread is asleep.
    pub calls: Solo<u32>,
    /// The time of the latest slow call in milliseconds, and the credit that it gave.
    pub paced_at: Solo<u32>,
    pub paced_credit: Solo<u32>,
    /// Under `lists`: set while the heap's thread must take that lock before it uses any credit.
    pub(super) seized: Solo<u8>,
    /// Under `lists`: the bytes of the current spans that are dedicated to tags other than `untagged`.
    pub(super) dedicated: Solo<u64>,
    /// Any thread.
    pub(super) lists: Lock<Lists>,
    /// Under the roster's lock.
    pub(super) next: Link<Heap>,
    pub(super) next_idle: Link<Heap>,
    /// Under the lock of the offers: the next one, and `calls` as it was seen, and when.
    pub(super) next_offer: Link<Heap>,
    pub(super) calls_seen: Solo<u32>,
    pub(super) seen_at: Solo<u32>,
}

/// The heap of a thread that must take the slow paths: it has no accounts and no spans.
pub(super) static NO_HEAP: Heap = Heap::new();

impl Heap {
    pub(super) const fn new() -> Heap {
        Heap {
            directory: Directory::new(),
            shared: [Account::new(), Account::new()],
            outbox: FreeList::new(),
            promotion: Promotion::new(),
            calls: Solo::<u32>::new(0),
            paced_at: Solo::<u32>::new(0),
            paced_credit: Solo::<u32>::new(0),
            seized: Solo::<u8>::new(0),
            dedicated: Solo::<u64>::new(0),
            lists: Lock::new(Lists::new()),
            next: Link::none(),
            next_idle: Link::none(),
            next_offer: Link::none(),
            calls_seen: Solo::<u32>::new(0),
            seen_at: Solo::<u32>::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    /// Which tags share the spans of `account`, if it is one of this heap's two for that.
    pub(super) fn sharing(&self, account: &Account) -> Option<Lifetime> {
        let is_it = |lifetime: &Lifetime| std::ptr::eq(&self.shared[*lifetime as usize], account);
        [Lifetime::Lasting, Lifetime::Transient].into_iter().find(is_it)
    }

    /// The account that holds the spans of `tenant`, if there is one yet.
    pub(super) fn account_of(&'static self, tenant: Tenant) -> Option<&'static Account> {
        match tenant {
            Tenant::Tag(tag) => self.directory.find(tag),
            Tenant::Shared(lifetime) => Some(&self.shared[lifetime as usize]),
        }
    }
}

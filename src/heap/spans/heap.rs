//! A heap: the accounts of one thread at a time. When the thread exits, the next one takes it whole.

#![allow(unsafe_code)]

use super::lists::Lists;
use super::{Account, Block, Class, Label, Owner, Span};
use crate::heap::pages::SLICE;
use crate::os::{Link, Lock, Refusal, Solo};
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId, space};

/// How many pairs of a tag and a class may have spans of their own, besides `untagged`. It bounds
/// what a heap can waste on nearly empty spans, however many tags there are.
const MAX_HOT: u32 = 512;

/// A busy class gets spans of its own if its blocks are this small and the thread frees them itself,
/// since a label is then a large part of the cost.
const TINY: usize = 128;
/// So does any busy class of a tag that holds enough for a span's spare room to be little. Larger
/// blocks leave more of it, and ask for more.
fn large_tag(class: Class) -> u64 {
    (class.size() as u64 * (16 << 10)).clamp(4 << 20, 16 << 20)
}

const PAGE: usize = 256;
type DirectoryPage = [Link<Account>; PAGE];

/// Unless a field says otherwise, only the thread that holds the heap writes it.
#[repr(C, align(64))]
pub(crate) struct Heap {
    /// The lasting accounts by id, but not that of `nmt/readers`, which users must not enter.
    directory: [Link<DirectoryPage>; TagId::FIRST_TRANSIENT as usize / PAGE],
    /// Holds the spans that tags share. It counts nothing.
    pub(super) shared: Account,
    pub(super) lasting: Link<Account>,
    /// The transient tags that the thread has entered. Each holds a reference to its tag.
    attached: Link<Account>,
    spare: Link<Account>,
    readers: Link<Account>,
    pub(super) hot: Solo<u32>,
    /// Whether a class has earned spans and found `MAX_HOT` reached.
    pub crowded: Solo<u8>,
    /// Slow calls so far, which pace the chores.
    pub calls: Solo<u32>,
    /// When it was last reset for being crowded, in seconds.
    pub reset_at: Solo<u64>,
    /// Any thread.
    pub(super) lists: Lock<Lists>,
    /// Under the roster's lock.
    pub(super) next: Link<Heap>,
    pub(super) next_idle: Link<Heap>,
}

/// The heap of a thread that must take the slow paths: it has no accounts and no spans.
pub(crate) static NO_HEAP: Heap = Heap::new();

impl Heap {
    pub(super) const fn new() -> Heap {
        Heap {
            directory: [const { Link::none() }; TagId::FIRST_TRANSIENT as usize / PAGE],
            shared: Account::new(Link::none()),
            lasting: Link::none(),
            attached: Link::none(),
            spare: Link::none(),
            readers: Link::none(),
            hot: Solo::<u32>::new(0),
            crowded: Solo::<u8>::new(0),
            calls: Solo::<u32>::new(0),
            reset_at: Solo::<u64>::new(0),
            lists: Lock::new(Lists::new()),
            next: Link::none(),
            next_idle: Link::none(),
        }
    }

    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The account for a lasting tag, if there is one yet.
    #[inline(always)]
    pub(crate) fn find(&self, id: TagId) -> Option<&'static Account> {
        let index = id.bits() as usize;
        self.directory.get(index / PAGE)?.get()?[index % PAGE].get()
    }

    /// Like `account_for`, but it makes none, and knows only the latest transient tag.
    #[inline(always)]
    pub(crate) fn account_at_hand(&self, owner: Owner) -> Option<&'static Account> {
        // The flag of a sampled block makes it look transient, and match no tag.
        let id = owner.as_id();
        if id.is_transient() {
            self.attached.get().filter(|it| it.shard.tag() == id)
        } else {
            self.find(id)
        }
    }

    /// The account that a block of `id` is counted in, unless the tag must be told directly.
    pub(crate) fn account_for(&'static self, id: TagId) -> Option<&'static Account> {
        if id.is_transient() {
            self.attached.iter(|it| &it.next).find(|account| account.shard.tag() == id)
        } else {
            self.find(id).or_else(|| self.open(Tag::of(id).node()))
        }
    }

    /// The account for `node`, with one more hold on it if it is transient.
    pub(crate) fn open(&'static self, node: &'static Node) -> Option<&'static Account> {
        let id = node.id();
        if id.is_transient() {
            let account = self.account_for(id).or_else(|| self.attach(node))?;
            account.holds.add(1);
            return Some(account);
        }
        let link = if node.is(&builtin::READERS) {
            &self.readers
        } else {
            let page = self.directory.get(id.bits() as usize / PAGE)?;
            if page.get().is_none() {
                page.set(Some(space::keep([const { Link::none() }; PAGE])?));
            }
            &page.get()?[id.bits() as usize % PAGE]
        };
        if link.get().is_none() {
            let account = self.new_account()?;
            account.shard.attach(node);
            if node.is(&builtin::UNTAGGED) && !cfg!(feature = "hardened") {
                Class::all().for_each(|class| account.set_hot(class, true));
            }
            self.lasting.push(account, |it| &it.next);
            link.set(Some(account));
        }
        link.get()
    }

    fn new_account(&'static self) -> Option<&'static Account> {
        Some(space::keep(Account::new(Link::to(self)))?)
    }

    fn attach(&'static self, node: &'static Node) -> Option<&'static Account> {
        let account = self.spare.pop(|it| &it.next).or_else(|| self.new_account())?;
        std::mem::forget(Tag::share(node));
        account.shard.attach(node);
        account.sample_setting.set(0);
        self.attached.push(account, |it| &it.next);
        Some(account)
    }

    /// Drops a hold on a transient account. It may close the tag, so the caller holds no lock.
    pub(crate) fn let_go(&self, account: &'static Account) {
        account.holds.sub(1);
        if let (0, Some(node)) = (account.holds.get(), account.shard.node()) {
            account.shard.detach();
            self.attached.remove(account, |it| &it.next);
            self.spare.push(account, |it| &it.next);
            drop(Tag::adopt(node));
        }
    }

    /// Settles the accounts before the heap changes hands. The caller holds no lock.
    pub(crate) fn close_books(&self) {
        while let Some(account) = self.attached.get() {
            account.holds.set(1);
            self.let_go(account);
        }
        for account in self.lasting.iter(|it| &it.next) {
            account.shard.publish();
            account.shard.revoke();
        }
    }

    /// A block from one of `account`'s own spans.
    ///
    /// # Safety
    /// The calling thread holds this heap, and `account` is one of its.
    #[inline(always)]
    pub(crate) unsafe fn take(
        &'static self,
        account: &'static Account,
        class: Class,
    ) -> Result<Block, Refusal> {
        let bin = &account.bins[class];
        loop {
            if let Some(block) = bin.pop() {
                return Ok(block);
            }
            let current = account.pool.get().and_then(|pool| pool.current[class].get());
            // SAFETY: the span is current, and by the caller's promise this thread's.
            if !current.is_some_and(|span| unsafe { span.refill(bin) }) {
                self.next_span(account, class)?;
            }
        }
    }

    /// Moves what this thread has freed into the current span to the bin, if that is empty.
    ///
    /// # Safety
    /// The calling thread holds the heap of `account`.
    #[inline(always)]
    pub(crate) unsafe fn restock(account: &Account, class: Class) -> bool {
        let current = account.pool.get().and_then(|pool| pool.current[class].get());
        let bin = &account.bins[class];
        // SAFETY: the span is current, and by the caller's promise this thread's.
        bin.is_empty() && current.is_some_and(|span| unsafe { span.refill_locally(bin) })
    }

    /// A block from a shared span, labelled for `owner`.
    ///
    /// # Safety
    /// The calling thread holds this heap.
    #[inline(always)]
    pub(crate) unsafe fn take_shared(
        &'static self,
        class: Class,
        owner: Owner,
    ) -> Result<Block, Refusal> {
        // SAFETY: by the caller's promise.
        let block = unsafe { self.take(&self.shared, class) }?;
        let address = block.address();
        // SAFETY: the block is in a shared span of `class`, which starts on a slice.
        unsafe {
            let one_slice = class.span_len() == SLICE;
            let base = if one_slice { address / SLICE * SLICE } else { Span::at(address).base() };
            Label::of(base, class, address).set(owner);
        }
        Ok(block)
    }

    /// A block from a shared span of a class up to 8 KiB, if one is at hand and `admit` agrees.
    #[inline(always)]
    pub(crate) fn pop_shared(
        &self,
        class: Class,
        owner: Owner,
        admit: impl FnOnce() -> bool,
    ) -> Option<Block> {
        let block = self.shared.bins[class].pop_if(admit)?;
        let address = block.address();
        if cfg!(debug_assertions) && class.span_len() != SLICE {
            crate::os::die(format_args!("internal error: a long span on the short path"));
        }
        // SAFETY: the block is in a shared span of `class`, which is the block's slice.
        unsafe { Label::of(address / SLICE * SLICE, class, address) }.set(owner);
        Some(block)
    }

    /// Notes that `account` took a block of `class` from a shared span.
    #[inline(always)]
    pub(crate) fn warm(&self, account: &Account, class: Class) {
        // One survivor would pin a whole span for a transient tag. A hardened build needs labels.
        if !account.shard.tag().is_transient() && !cfg!(feature = "hardened") && account.warm(class)
        {
            self.promote(account, class);
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn promote(&self, account: &Account, class: Class) {
        let large =
            account.shard.node().is_some_and(|node| node.gauges.charged() >= large_tag(class));
        let churns = class.size() <= TINY && account.shard.frees_most();
        let wanted = !account.shard.tag().is_nmt() && (large || churns);
        let hot = wanted && self.hot.get() < MAX_HOT;
        account.set_hot(class, hot);
        self.hot.add(hot.into());
        if wanted && !hot {
            self.crowded.set(1);
        }
    }
}

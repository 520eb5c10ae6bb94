//! A heap: the accounts of one thread at a time. When the thread exits, the next one takes it whole.

#![allow(unsafe_code)]

use super::directory::Directory;
use super::lists::Lists;
use super::promotion::Promotion;
use super::{Account, Block, Class, Label, Owner, Span};
use crate::heap::pages::SLICE;
use crate::os::{Errno, Link, Lock, Solo};
use crate::tracker::shard::Shard;
use crate::tracker::tags::{Node, builtin};
use crate::tracker::{Tag, TagId, space};

/// Unless a field says otherwise, only the thread that holds the heap writes it.
#[repr(C, align(64))]
pub(crate) struct Heap {
    /// Holds the spans that tags share. It counts nothing.
    pub(super) shared: Account,
    pub(super) directory: Directory,
    pub(super) lasting: Link<Account>,
    /// The transient tags that the thread has entered. Each holds a reference to its tag.
    attached: Link<Account>,
    spare: Link<Account>,
    readers: Link<Account>,
    pub promotion: Promotion,
    /// Slow calls so far, which pace the chores.
    pub calls: Solo<u32>,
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
            shared: Account::new(Link::none()),
            directory: Directory::new(),
            lasting: Link::none(),
            attached: Link::none(),
            spare: Link::none(),
            readers: Link::none(),
            promotion: Promotion::new(),
            calls: Solo::<u32>::new(0),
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
        self.directory.find(id)
    }

    /// The account for a block of `owner`, if it was needed lately and the block is no sample.
    #[inline(always)]
    pub(crate) fn account_at_hand(&self, owner: Owner) -> Option<&'static Account> {
        self.directory.at_hand(owner)
    }

    /// Like `account_at_hand`, but it searches, and the account is at hand from then on.
    pub(crate) fn fetch_account(&self, owner: Owner) -> Option<&'static Account> {
        // The flag of a sampled block makes it look transient, and match no tag.
        self.search(owner.as_id()).inspect(|account| self.directory.remember(account))
    }

    fn search(&self, id: TagId) -> Option<&'static Account> {
        if id.is_transient() {
            self.attached.iter(|it| &it.next).find(|account| account.shard.tag() == id)
        } else {
            self.find(id)
        }
    }

    /// The account that a block of `id` is counted in, unless the tag must be told directly.
    pub(crate) fn account_for(&'static self, id: TagId) -> Option<&'static Account> {
        let lasting = || (!id.is_transient()).then(|| self.open(Tag::of(id).node()))?;
        self.search(id).or_else(lasting)
    }

    /// The account for `node`, with one more hold on it if it is transient.
    pub(crate) fn open(&'static self, node: &'static Node) -> Option<&'static Account> {
        let id = node.id();
        if id.is_transient() {
            let account = self.account_for(id).or_else(|| self.attach(node))?;
            account.holds.add(1);
            return Some(account);
        }
        let link =
            if node.is(&builtin::READERS) { &self.readers } else { self.directory.entry(id)? };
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
        self.directory.remember(account);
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
    ) -> Result<Block, Errno> {
        // SAFETY: by the caller's promise.
        unsafe { self.take_for(account.shard.tag(), account, class) }
    }

    /// # Safety
    /// As for `take`.
    #[inline(always)]
    unsafe fn take_for(
        &'static self,
        tag: TagId,
        account: &'static Account,
        class: Class,
    ) -> Result<Block, Errno> {
        let bin = &account.bins[class];
        loop {
            if let Some(block) = bin.pop() {
                return Ok(block);
            }
            let current = account.pool.get().and_then(|pool| pool.current[class].get());
            // SAFETY: the span is current, and by the caller's promise this thread's.
            if !current.is_some_and(|span| unsafe { span.refill(bin) }) {
                self.next_span(account, class, tag)?;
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
    ) -> Result<Block, Errno> {
        // SAFETY: by the caller's promise.
        let block = unsafe { self.take_for(owner.tag(), &self.shared, class) }?;
        let address = block.address();
        // SAFETY: the block is in a shared span of `class`, which starts on a slice.
        unsafe {
            let one_slice = class.span_len() == SLICE;
            let base = if one_slice { address / SLICE * SLICE } else { Span::at(address).base() };
            Label::of(base, class, address).set(owner);
        }
        Ok(block)
    }

    /// A block of `size` bytes and a small class from a shared span, counted in `shard`, if one is
    /// at hand and the credit allows.
    ///
    /// # Safety
    /// The calling thread holds this heap, or it is the sentinel, and `class` is small.
    #[inline(always)]
    pub(crate) unsafe fn pop_shared(
        &self,
        class: Class,
        size: usize,
        shard: &Shard,
    ) -> Option<Block> {
        let block =
            self.shared.bins[class].first().filter(|_| shard.try_allocate(size))?.take(size);
        if cfg!(debug_assertions) && !class.is_small() {
            crate::os::die(format_args!("internal error: a long span on the short path"));
        }
        shard.borrow(size);
        // SAFETY: the block is in a shared span of `class`, which is the block's slice.
        let label = unsafe { Label::in_slice(block.address(), class.stride()) };
        label.set(Owner::new(shard.tag(), false));
        Some(block)
    }
}

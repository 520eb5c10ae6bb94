//! A heap's accounts, by their tag's id. Only the thread that holds the heap writes it, or while
//! there is none, whoever has the heap's lock.

use super::account::Account;
use crate::heap::spans::Label;
use crate::os::Link;
use crate::tracker::{Slab, TagId};

const PAGE: usize = 256;
const BUCKETS: usize = 64;
type Page = [Link<Account>; PAGE];

pub(super) static PAGES: Slab<Page> = Slab::new();

#[repr(C)]
pub(super) struct Directory {
    /// Any accounts, by the low bits of the id that they had when they were last needed.
    recent: Page,
    /// The lasting accounts, but not that of `nmt/readers`, which users must not enter.
    pages: [Link<Page>; TagId::FIRST_TRANSIENT as usize / PAGE],
    readers: Link<Account>,
    /// The lasting accounts once more, as a list.
    lasting: Link<Account>,
    /// The transient tags that the thread has entered, hashed by id.
    attached: [Link<Account>; BUCKETS],
    /// Accounts for transient tags that are not in use.
    pub spare: Link<Account>,
}

impl Directory {
    pub(super) const fn new() -> Directory {
        Directory {
            recent: [const { Link::none() }; PAGE],
            pages: [const { Link::none() }; TagId::FIRST_TRANSIENT as usize / PAGE],
            readers: Link::none(),
            lasting: Link::none(),
            attached: [const { Link::none() }; BUCKETS],
            spare: Link::none(),
        }
    }

    /// The account for a lasting tag of the program's, if there is one yet.
    #[inline(always)]
    pub(super) fn find(&self, id: TagId) -> Option<&'static Account> {
        let index = id.bits() as usize;
        self.pages.get(index / PAGE)?.get()?[index % PAGE].get()
    }

    /// The account for any tag of the program's.
    pub(super) fn search(&self, id: TagId) -> Option<&'static Account> {
        if !id.is_transient() {
            return self.find(id);
        }
        self.bucket(id).iter(|it| &it.next).find(|account| account.shard.tag() == id)
    }

    /// The account for a lasting tag. If there is none yet, it is the one from `make`.
    pub(super) fn find_or_add(
        &self,
        id: TagId,
        make: impl FnOnce() -> Option<&'static Account>,
    ) -> Option<&'static Account> {
        let link = if id == TagId::READERS {
            &self.readers
        } else {
            let page = self.pages.get(id.bits() as usize / PAGE)?;
            if page.get().is_none() {
                page.set(PAGES.take());
            }
            &page.get()?[id.bits() as usize % PAGE]
        };
        if link.get().is_none() {
            link.set(Some(make()?));
            link.get().inspect(|account| self.lasting.push(account, |it| &it.next));
        }
        link.get()
    }

    /// The list of attached accounts in which a transient tag's belongs.
    pub(super) fn bucket(&self, id: TagId) -> &Link<Account> {
        &self.attached[id.bits() as usize % BUCKETS]
    }

    pub(super) fn any_attached(&self) -> Option<&'static Account> {
        self.attached.iter().find_map(Link::get)
    }

    /// The account for a block with `label`, if it was needed lately and the block is no sample.
    #[inline(always)]
    pub(super) fn at_hand(&self, label: Label) -> Option<&'static Account> {
        let id = label.tag_unless_sampled();
        let account = self.recent[id.bits() as usize % PAGE].get();
        if account.is_none_or(|it| !it.shard.is_of(id)) {
            crate::os::rarely();
            return None;
        }
        account
    }

    /// Lets `at_hand` find `account`.
    pub(super) fn remember(&self, account: &'static Account) {
        self.recent[account.shard.tag().bits() as usize % PAGE].set(Some(account));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lasting.get().is_none() && self.spare.get().is_none()
    }

    /// Ends up to `most` accounts of a heap that has no thread and no span.
    pub(super) fn dismantle(&self, most: usize) {
        self.recent.iter().for_each(|link| link.set(None));
        let next = || self.spare.pop(|it| &it.next).or_else(|| self.lasting.pop(|it| &it.next));
        for account in std::iter::from_fn(next).take(most) {
            let index = account.shard.tag().bits() as usize;
            if account.shard.tag() == TagId::READERS {
                self.readers.set(None);
            } else if let Some(page) = self.pages.get(index / PAGE).and_then(Link::get) {
                page[index % PAGE].set(None);
            }
            account.give_back();
        }
        for link in self.pages.iter().filter(|_| self.is_empty()) {
            link.get().inspect(|page| PAGES.give_back(page));
            link.set(None);
        }
    }
}

//! A heap's accounts, by their tag's id. Only the thread that holds the heap writes it.

use super::{Account, Owner};
use crate::os::Link;
use crate::tracker::{TagId, space};

const PAGE: usize = 256;
type Page = [Link<Account>; PAGE];

#[repr(C)]
pub(crate) struct Directory {
    /// Any accounts, by the low bits of the id that they had when they were last needed.
    recent: Page,
    /// The lasting accounts, but not that of `nmt/readers`, which users must not enter.
    pages: [Link<Page>; TagId::FIRST_TRANSIENT as usize / PAGE],
}

impl Directory {
    pub(super) const fn new() -> Directory {
        Directory {
            recent: [const { Link::none() }; PAGE],
            pages: [const { Link::none() }; TagId::FIRST_TRANSIENT as usize / PAGE],
        }
    }

    /// The account for a lasting tag, if there is one yet.
    #[inline(always)]
    pub(crate) fn find(&self, id: TagId) -> Option<&'static Account> {
        let index = id.bits() as usize;
        self.pages.get(index / PAGE)?.get()?[index % PAGE].get()
    }

    /// Where the account for a lasting tag belongs.
    pub(super) fn entry(&self, id: TagId) -> Option<&'static Link<Account>> {
        let page = self.pages.get(id.bits() as usize / PAGE)?;
        if page.get().is_none() {
            page.set(Some(space::keep([const { Link::none() }; PAGE])?));
        }
        Some(&page.get()?[id.bits() as usize % PAGE])
    }

    /// The account for a block of `owner`, if it was needed lately and the block is no sample.
    #[inline(always)]
    pub(crate) fn at_hand(&self, owner: Owner) -> Option<&'static Account> {
        let id = owner.as_id();
        let account = self.recent[id.bits() as usize % PAGE].get();
        if account.is_none_or(|it| it.shard.tag() != id) {
            crate::os::rarely();
            return None;
        }
        account
    }

    /// Lets `at_hand` find `account`.
    pub(super) fn remember(&self, account: &'static Account) {
        self.recent[account.shard.tag().bits() as usize % PAGE].set(Some(account));
    }
}

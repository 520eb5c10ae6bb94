//! All of a heap's accounts, by their tag's id. Only whoever holds the heap uses it.

use super::account::{ACCOUNTS, Account};
use crate::os::{Link, Solo};
use crate::tracker::tags::Node;
use crate::tracker::{Slab, Tag, TagId, zeroable};

const PAGE: usize = 256;
const PAGE_COUNT: usize = TagId::FIRST_TRANSIENT as usize / PAGE;
const BUCKETS: usize = 64;
type Page = [Link<Account>; PAGE];

pub(super) static PAGES: Slab<Page> = Slab::new();

#[repr(C)]
pub(super) struct Directory {
    /// How many lasting accounts there are.
    lasting: Solo<u32>,
    /// The page that `prune` looks at next.
    hand: Solo<u32>,
    /// An account for a transient tag that is not in use.
    spare: Link<Account>,
    /// The transient tags that the thread has entered, hashed by id. Each keeps its tag open.
    transient: [Link<Account>; BUCKETS],
    pages: [Link<Page>; PAGE_COUNT],
}

zeroable!(Directory { lasting, hand, spare, transient, pages });

impl Directory {
    pub(super) const fn new() -> Directory {
        Directory {
            lasting: Solo::<u32>::new(0),
            hand: Solo::<u32>::new(0),
            spare: Link::none(),
            transient: [const { Link::none() }; BUCKETS],
            pages: [const { Link::none() }; PAGE_COUNT],
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, id: TagId) -> Option<&'static Account> {
        let index = id.bits() as usize;
        match self.pages.get(index / PAGE) {
            Some(page) => page.get()?[index % PAGE].get(),
            None => self.bucket(id).iter(|it| &it.next).find(|account| account.shard.tag() == id),
        }
    }

    #[inline(always)]
    fn bucket(&self, id: TagId) -> &Link<Account> {
        &self.transient[id.bits() as usize % BUCKETS]
    }

    /// Makes the account for an open tag that has none.
    #[inline(never)]
    pub(super) fn add(&self, node: &'static Node) -> Option<&'static Account> {
        let (id, index) = (node.id(), node.id().bits() as usize);
        let page = self.pages.get(index / PAGE);
        if let Some(page) = page.filter(|page| page.get().is_none()) {
            page.set(Some(PAGES.take()?));
        }
        let account = self.spare.pop(|it| &it.next).or_else(|| ACCOUNTS.take())?;
        account.reset(id);
        account.shard.attach(node);
        if let Some(page) = page.and_then(Link::get) {
            page[index % PAGE].set(Some(account));
            self.lasting.add(1);
        } else {
            std::mem::forget(Tag::share(node));
            self.bucket(id).push(account, |it| &it.next);
        }
        Some(account)
    }

    pub(super) fn any_transient(&self) -> Option<&'static Account> {
        self.transient.iter().find_map(Link::get)
    }

    /// Ends the account of a transient tag, and returns its reference to the tag.
    pub(super) fn remove_transient(&self, account: &'static Account) -> Option<Tag> {
        let node = account.shard.node()?;
        self.bucket(node.id()).remove(account, |it| &it.next);
        account.shard.detach();
        match self.spare.get() {
            Some(_) => ACCOUNTS.give_back(account),
            None => self.spare.push(account, |it| &it.next),
        }
        Some(Tag::adopt(node))
    }

    /// Without holding the heap, it is a hint.
    pub(super) fn lasting(&self) -> usize {
        self.lasting.get() as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lasting() == 0 && self.any_transient().is_none()
    }

    /// Ends the accounts that `is_unused` picks, in the next page that there is.
    pub(super) fn prune(&self, is_unused: impl Fn(&Account) -> bool) {
        self.spare.pop(|it| &it.next).inspect(|spare| ACCOUNTS.give_back(spare));
        let mut numbers =
            (1..=PAGE_COUNT).map(|step| (self.hand.get() as usize + step) % PAGE_COUNT);
        let Some((number, page)) = numbers.find_map(|it| Some((it, self.pages[it].get()?))) else {
            return;
        };
        self.hand.set(number as u32);
        for link in page {
            if let Some(account) = link.get().filter(|account| is_unused(account)) {
                link.set(None);
                self.lasting.sub(1);
                account.shard.detach();
                ACCOUNTS.give_back(account);
            }
        }
        if page.iter().all(|link| link.get().is_none()) {
            self.pages[number].set(None);
            PAGES.give_back(page);
        }
    }
}

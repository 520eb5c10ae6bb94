//! The slots that transient ids point at, in pages that go back once all their ids are free.
//!
//! A reader that looks at a block as it is freed may come with an id that is free, and find a page
//! that has since gone to other ids. That is safe, because all ids that can map to one slot have the
//! same stripe, so the reader still holds the right lock.

use nmt_model::figures::TagId;

use super::node::Node;
use super::stripe::STRIPES;
use crate::os::{Link, Lock, Solo};
use crate::tracker::cells::{Branch, List, Listed, Neighbours, zeroable};

const SLOTS_PER_PAGE: usize = 512;
const PAGES_PER_BOOK: usize = 256;
const BOOK_COUNT: usize = 1 << 10;

static_assertions::const_assert!(SLOTS_PER_PAGE.is_multiple_of(STRIPES));

/// It is written under the stripe of its id, and is all zeroes while it is free.
pub(super) struct Slot {
    /// The tag, while it is open.
    pub node: Link<Node>,
    /// The parent's id, or from the close on that of the heir, if there is one.
    pub parent: Solo<u32>,
    /// After the close: how much still carries the id, as [`Counts::weight`](super::Counts) has it.
    pub weight: Solo<u64>,
}

/// Apart from the slots, it is written under the lock of [`FREE`]. In a page that has no id in use,
/// the slots, `taken` and `count` are zeroes.
pub(in crate::tracker) struct Page {
    slots: [Slot; SLOTS_PER_PAGE],
    taken: [Solo<u64>; SLOTS_PER_PAGE / 64],
    count: Solo<u32>,
    number: Solo<u32>,
    neighbours: Neighbours<Page>,
}

/// The middle level of the table from ids to slots: 256 pages with consecutive numbers.
pub(in crate::tracker) struct Book {
    pages: Branch<Page>,
    /// Links the numbers whose pages have gone into a list. Each has the next one plus one, or zero
    /// at the end.
    next_vacant: [Solo<u32>; PAGES_PER_BOOK],
}

zeroable!(Slot { node, parent, weight });
zeroable!(Page { slots, taken, count, number, neighbours });
zeroable!(Book { pages, next_vacant });

impl Listed for Page {
    fn neighbours(&self) -> &Neighbours<Page> {
        &self.neighbours
    }
}

/// The ids that can be handed out. A full page is in no list.
pub(in crate::tracker) struct FreeIds {
    partial: List<Page>,
    empty: List<Page>,
    /// The first number whose page has gone.
    vacant: Option<u32>,
    /// How many numbers have ever had a page.
    numbered: u32,
}

static BOOKS: [Link<Book>; BOOK_COUNT] = [const { Link::none() }; BOOK_COUNT];
/// No other lock is taken under this one.
pub(in crate::tracker) static FREE: Lock<FreeIds> =
    Lock::new(FreeIds { partial: List::new(), empty: List::new(), vacant: None, numbered: 0 });

fn book(number: usize) -> Option<&'static Book> {
    BOOKS.get(number / PAGES_PER_BOOK)?.get()
}

/// The page of a transient id, and the id's place in it.
#[inline]
fn locate(id: TagId) -> Option<(&'static Page, usize)> {
    let index = id.bits().checked_sub(TagId::FIRST_TRANSIENT)? as usize;
    let number = index / SLOTS_PER_PAGE;
    Some((book(number)?.pages.get(number)?, index % SLOTS_PER_PAGE))
}

#[inline]
pub(super) fn slot(id: TagId) -> Option<&'static Slot> {
    locate(id).map(|(page, place)| &page.slots[place])
}

impl FreeIds {
    /// An id from the pages that there are.
    pub(in crate::tracker) fn take(&mut self) -> Option<TagId> {
        if self.partial.first().is_none() {
            self.partial.push(self.empty.pop()?);
        }
        let page = self.partial.first()?;
        let (word, bits) = page.taken.iter().enumerate().find(|(_, it)| it.get() != u64::MAX)?;
        let bit = bits.get().trailing_ones() as usize;
        bits.add(1 << bit);
        page.count.add(1);
        if page.count.get() as usize == SLOTS_PER_PAGE {
            self.partial.remove(page);
        }
        let index = page.number.get() as usize * SLOTS_PER_PAGE + word * 64 + bit;
        Some(TagId::from_bits(TagId::FIRST_TRANSIENT + index as u32))
    }

    /// Frees an id whose slot is zeroes again.
    pub(in crate::tracker) fn give_back(&mut self, id: TagId) {
        let Some((page, place)) = locate(id) else { return };
        if page.count.get() as usize == SLOTS_PER_PAGE {
            self.partial.push(page);
        }
        page.taken[place / 64].sub(1 << (place % 64));
        page.count.sub(1);
        if page.count.get() == 0 {
            self.partial.remove(page);
            self.empty.push(page);
        }
    }

    /// Where a book must be put before [`FreeIds::add_page`] can succeed, if one is missing.
    pub(in crate::tracker) fn missing_book(&self) -> Option<&'static Link<Book>> {
        BOOKS.get(self.numbered as usize / PAGES_PER_BOOK).filter(|link| link.get().is_none())
    }

    /// Adds a page that has no id in use. Returns false if there is no number for it.
    pub(in crate::tracker) fn add_page(&mut self, page: &'static Page) -> bool {
        let number = self.vacant.unwrap_or(self.numbered);
        let Some(book) = book(number as usize) else { return false };
        match self.vacant {
            Some(_) => {
                let next = &book.next_vacant[number as usize % PAGES_PER_BOOK];
                self.vacant = next.get().checked_sub(1);
            }
            None => self.numbered += 1,
        }
        page.number.set(number);
        book.pages.link(number as usize).set(Some(page));
        self.empty.push(page);
        true
    }

    /// Takes away a page that has no id in use.
    pub(in crate::tracker) fn remove_empty_page(&mut self) -> Option<&'static Page> {
        let page = self.empty.pop()?;
        let number = page.number.get();
        let book = book(number as usize)?;
        book.pages.link(number as usize).set(None);
        let next = self.vacant.replace(number).map_or(0, |next| next + 1);
        book.next_vacant[number as usize % PAGES_PER_BOOK].set(next);
        Some(page)
    }
}

crate::tracker::cells::layout! {
    .with_address(Key::Books, &raw const BOOKS, 0)
    .with(Key::BookCount, BOOK_COUNT)
    .with(Key::BookPages, offset_of!(Book, pages))
    .with(Key::PageSlots, offset_of!(Page, slots))
    .with(Key::PageSlotCount, SLOTS_PER_PAGE)
    .with(Key::SlotSize, size_of::<Slot>())
    .with(Key::SlotNode, offset_of!(Slot, node))
    .with(Key::SlotParent, offset_of!(Slot, parent))
}

//! A growing array in the tracker's metadata memory, usable inside the allocator.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::{Index, IndexMut};

use crate::os;
use crate::tracker::space;

/// A page holds this many items, a book this many pages, and the shelf this many books.
pub(in crate::profile) const FAN: usize = 512;

type Page<T> = [MaybeUninit<T>; FAN];
type Book<T> = [Option<&'static mut Page<T>>; FAN];
type Shelf<T> = [Option<&'static mut Book<T>>; FAN];

/// It grows a page at a time, so growing moves nothing and frees nothing. Other processes read it.
#[repr(C)]
pub(super) struct PagedVec<T: 'static> {
    shelf: Option<&'static mut Shelf<T>>,
    len: u32,
}

fn locate(index: u32) -> [usize; 3] {
    let index = index as usize;
    [index / FAN / FAN, index / FAN % FAN, index % FAN]
}

impl<T: Copy> PagedVec<T> {
    pub(super) const fn new() -> PagedVec<T> {
        PagedVec { shelf: None, len: 0 }
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// Returns the item's index, or `None` if there is no memory for it.
    #[inline(never)]
    pub(super) fn push(&mut self, item: T) -> Option<u32> {
        let [book, page, position] = locate(self.len);
        if self.shelf.is_none() {
            // SAFETY: zeroes are `None` for an optional reference.
            self.shelf = unsafe { space::zeroed() };
        }
        let book = self.shelf.as_mut()?.get_mut(book)?;
        if book.is_none() {
            // SAFETY: zeroes are `None` for an optional reference.
            *book = unsafe { space::zeroed() };
        }
        let page = &mut book.as_mut()?[page];
        if page.is_none() {
            // SAFETY: anything is a valid `MaybeUninit`.
            *page = unsafe { space::zeroed() };
        }
        page.as_mut()?[position].write(item);
        self.len += 1;
        Some(self.len - 1)
    }

    #[inline(never)]
    fn get(&self, index: u32) -> Option<&T> {
        let [book, page, position] = locate(index);
        let item = &self.shelf.as_ref()?.get(book)?.as_ref()?[page].as_ref()?[position];
        // SAFETY: `push` wrote every item below `len`.
        (index < self.len).then(|| unsafe { item.assume_init_ref() })
    }

    #[inline(never)]
    fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        let [book, page, position] = locate(index);
        let item = &mut self.shelf.as_mut()?.get_mut(book)?.as_mut()?[page].as_mut()?[position];
        // SAFETY: `push` wrote every item below `len`.
        (index < self.len).then(|| unsafe { item.assume_init_mut() })
    }
}

/// A panic must not unwind out of the allocator.
#[cold]
fn out_of_bounds() -> ! {
    os::die(format_args!("internal error: a profile table was indexed past its end"))
}

impl<T: Copy> Index<u32> for PagedVec<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        self.get(index).unwrap_or_else(|| out_of_bounds())
    }
}

impl<T: Copy> IndexMut<u32> for PagedVec<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).unwrap_or_else(|| out_of_bounds())
    }
}

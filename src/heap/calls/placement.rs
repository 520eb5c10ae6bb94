//! Where a block lives: finding, resizing and giving back its memory. Counting it is the caller's job.

#![allow(unsafe_code)]

use super::{hardened, medium, portable};
use crate::heap::pages::{Fill, MAX_RUN, PAGES, SLICE, huge};
use crate::heap::spans::{Account, Class, Heap, NO_HEAP, Owner, Role, Span};
use crate::os::{Errno, Extent, NATIVE};
use std::alloc::Layout;

/// A block in use, held exclusively.
pub(super) struct Placed {
    pub address: usize,
    pub owner: Owner,
    /// The bytes of `nmt/heap` that count for the block's tag on account of this block.
    pub lent: usize,
    /// `None` on the portable back end.
    span: Option<&'static Span>,
}

/// What a new block is to be.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub layout: Layout,
    pub owner: Owner,
    pub zeroed: bool,
}

/// `account`, if any, is the one for the order's tag.
///
/// # Safety
/// The calling thread holds `heap`, and `account` is one of its.
#[inline]
pub(super) unsafe fn place(
    heap: Option<&'static Heap>,
    account: Option<&'static Account>,
    Order { layout, owner, zeroed }: Order,
) -> Result<Placed, Errno> {
    if !NATIVE {
        let address = portable::allocate(layout, owner, zeroed)?;
        return Ok(Placed { address, owner, lent: layout.size(), span: None });
    }
    let size = layout.size();
    let (address, lent, stale) = if let Some(class) = Class::of(layout) {
        let heap = heap.ok_or(Errno::NO_MEMORY)?;
        let (block, lent) = match account {
            Some(account) if account.is_hot(class) && !owner.is_sampled() => {
                // SAFETY: by the caller's promise.
                (unsafe { heap.take(account, class) }?, 0)
            }
            _ => {
                // SAFETY: by the caller's promise.
                let block = unsafe { heap.take_shared(class, owner) }?;
                account
                    .filter(|it| !it.is_hot(class))
                    .inspect(|it| heap.promotion.note(it, class, &block));
                (block, size)
            }
        };
        let address = block.address();
        // SAFETY: the block is ours.
        let pristine = zeroed && unsafe { Span::at(address) }.first().is_pristine();
        (address, lent, Extent::at(address, if pristine { size_of::<usize>() } else { size }))
    } else {
        let large = size <= MAX_RUN && layout.align() <= SLICE;
        let run = if large {
            PAGES.lock().take(size.next_multiple_of(SLICE), Fill::Dense)?
        } else {
            huge::take(size, layout.align(), owner.tag(), zeroed)?
        };
        // SAFETY: the run was taken just now.
        unsafe {
            Span::open_single(run.extent, if large { Role::Large } else { Role::Huge }, owner)
        };
        (run.extent.start, if large { run.extent.len() } else { 0 }, run.stale)
    };
    if zeroed {
        let stale = stale.within(Extent::at(address, size));
        // SAFETY: that is a part of the block, or empty.
        unsafe { stale.as_ptr().write_bytes(0, stale.len()) };
    }
    // SAFETY: the block is ours.
    let span = unsafe { Span::at(address) }.first();
    Ok(Placed { address, owner, lent, span: Some(span) })
}

impl Placed {
    /// # Safety
    /// The caller holds a block at `address`, with the size of `layout`. On the portable back end
    /// the alignment is the block's too.
    #[inline]
    pub(super) unsafe fn at(address: usize, layout: Layout) -> Placed {
        if !NATIVE {
            // SAFETY: by the caller's promise.
            let owner = unsafe { portable::owner(address) };
            return Placed { address, owner, lent: layout.size(), span: None };
        }
        if cfg!(feature = "hardened") {
            hardened::check(address, layout);
        }
        // SAFETY: by the caller's promise.
        let (span, owner) = unsafe {
            let span = Span::at(address).first();
            (span, span.label(address).get())
        };
        if cfg!(debug_assertions) && span.role() == Role::Unused {
            crate::os::die(format_args!(
                "the block at {address:#x} is not in use: was a block freed twice?"
            ));
        }
        Placed { address, owner, lent: lent_for(span, layout.size()), span: Some(span) }
    }

    pub(super) fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Whether `resize` can change the address.
    pub(super) fn may_move_itself(&self) -> bool {
        self.span.is_none_or(|span| span.role() == Role::Huge)
    }

    /// Gives the block another owner with the same tag. Only its own label can say "sampled".
    pub(super) fn relabel(&mut self, owner: Owner) {
        if owner != self.owner {
            self.owner = owner;
            // SAFETY: the block is held.
            unsafe {
                match self.span {
                    Some(span) => span.label(self.address).set(owner),
                    None => portable::set_owner(self.address, owner),
                }
            }
        }
    }

    /// Makes the block, whose layout is `old`, fit the order without copying it, if that can be done.
    pub(super) fn resize(&mut self, old: Layout, Order { layout, owner, .. }: Order) -> bool {
        let size = layout.size();
        let Some(span) = self.span else {
            // SAFETY: the block is held, and has that layout.
            let Some(address) = (unsafe { portable::resize(self.address, old, size) }) else {
                return false;
            };
            (self.address, self.lent) = (address, size);
            self.relabel(owner);
            return true;
        };
        let class = Class::of(layout);
        let resized = match span.role() {
            Role::Large if class.is_none() && size <= MAX_RUN => resize_run(span, size),
            // A block that has shrunk a lot is better off in an arena.
            Role::Huge if size > MAX_RUN / 4 || layout.align() > SLICE => {
                resize_mapping(span, layout, self.owner)
            }
            Role::Large | Role::Huge => None,
            _ => (class == Some(span.class()) && (span.is_shared() || !owner.is_sampled()))
                .then_some(span),
        };
        let Some(span) = resized else { return false };
        if !span.has_class() {
            self.address = span.base();
        }
        (self.span, self.lent) = (Some(span), lent_for(span, size));
        self.relabel(owner);
        true
    }

    /// Gives the memory back. The block has been counted as freed.
    ///
    /// # Safety
    /// The calling thread holds `heap`, and the block has `layout`, as for [`Placed::at`].
    #[inline]
    pub(super) unsafe fn release(self, heap: Option<&'static Heap>, layout: Layout) {
        // SAFETY: the block is held, and is given up here.
        unsafe {
            let Some(span) = self.span else { return portable::free(self.address, layout) };
            match span.role() {
                Role::Large => PAGES.lock().give_back(span.close()),
                Role::Huge => huge::give_back(span.close()),
                _ => {
                    if span.is_shared() {
                        span.label(self.address).set(Owner::NOBODY);
                    }
                    medium::put_back(heap.unwrap_or(&NO_HEAP), span, self.address);
                }
            }
        }
    }
}

#[inline]
fn lent_for(span: &Span, size: usize) -> usize {
    match span.role() {
        Role::Large => span.extent().len(),
        _ if span.is_shared() => size,
        _ => 0,
    }
}

fn resize_run(span: &'static Span, size: usize) -> Option<&'static Span> {
    let old = span.extent();
    let new = Extent::at(old.start, size.next_multiple_of(SLICE));
    if new == old {
        return Some(span);
    }
    let mut pages = PAGES.lock();
    if new.len() > old.len() && !pages.extend(old, new.len()) {
        return None;
    }
    // SAFETY: the block's holder holds the run, and has no more use for a part that is cut off.
    unsafe {
        Span::open_single(new, Role::Large, span.owner());
        if new.len() < old.len() {
            pages.give_back(Extent { start: new.end, end: old.end });
        }
    }
    Some(span)
}

fn resize_mapping(span: &'static Span, layout: Layout, owner: Owner) -> Option<&'static Span> {
    // The descriptor goes first: once the mapping has moved, its old address may be somebody else's.
    let old = span.close();
    // SAFETY: the block's holder holds the mapping, wherever it is afterwards.
    unsafe {
        let new = huge::resize(old, layout.size(), layout.align(), owner.tag());
        Span::open_single(new.unwrap_or(old), Role::Huge, owner);
        new.map(|new| Span::at(new.start))
    }
}

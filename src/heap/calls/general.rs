//! The general paths: admit, place, count, and tell whoever listens.

#![allow(unsafe_code)]

use super::medium::Request;
use super::placement::{self, Order, Placed};
use super::{sampling, upkeep};
use crate::heap::spans::{Account, Heap, Owner};
use crate::heap::thread;
use crate::os::{Errno, NATIVE};
use crate::tracker::budget::{self, Claim};
use crate::tracker::events::{self, Notice};
use crate::tracker::tags::{self, Node, builtin};
use crate::tracker::{Counts, Tag, TagId, alarm, observer};
use std::ptr::null_mut;

/// Where one call is counted: in this thread's account for the tag, or else in the tag itself.
#[derive(Clone, Copy)]
struct Books {
    heap: Option<&'static Heap>,
    account: Option<&'static Account>,
    tag: TagId,
}

/// A hard limit said no.
struct Refused;

impl Books {
    #[inline]
    fn of(heap: Option<&'static Heap>, tag: TagId) -> Books {
        Books { heap, account: heap.and_then(|heap| heap.account_for(tag)), tag }
    }

    /// Asks the budgets for `growth` more bytes, as part of a block of `size`.
    #[inline]
    fn admit(
        self,
        node: &'static Node,
        growth: usize,
        size: usize,
    ) -> Result<Option<Claim>, Refused> {
        if growth == 0 || self.tag.is_nmt() || !budget::applies_to(node) {
            return Ok(None);
        }
        let lag = self.account.map_or(0, |account| account.shard.lag());
        // A panic allocates, and cannot take a refusal.
        if !thread().is_fallible() || std::thread::panicking() {
            budget::enforce_fatal(node, growth as u64, lag);
            return Ok(None);
        }
        budget::claim(node, growth as u64, lag).map(Some).map_err(|_| {
            events::emit(Notice::Failure { node, size, over_budget: true });
            Refused
        })
    }

    /// The owner of the next block, and the profiler's mean.
    #[inline]
    fn next_owner(self, size: usize) -> (Owner, u64) {
        let mean = if self.tag.is_nmt() { 0 } else { sampling::mean() };
        (Owner::new(self.tag, sampling::picks(self.account, size, mean)), mean)
    }

    #[inline]
    fn place(self, node: &'static Node, order: Order) -> Option<Placed> {
        let mut relieved = false;
        loop {
            // SAFETY: books are made of the calling thread's heap and its accounts.
            match unsafe { placement::place(self.heap, self.account, order) } {
                Ok(block) => return Some(block),
                Err(_) if !relieved && upkeep::relieve(order.layout.size()) => relieved = true,
                Err(_) if upkeep::ON_REFUSAL.get().is_some_and(|wait| wait()) => {}
                Err(refusal) => {
                    alarm::refused(node, order.layout.size(), refusal);
                    return None;
                }
            }
        }
    }

    /// Counts a new block and a freed one in one step. A size of zero is no block. Returns the
    /// credit that the account may be given.
    #[inline]
    fn count(self, allocated: usize, freed: usize, lent: usize) -> u64 {
        if let Some(meter) = thread().meter.get().filter(|_| !self.tag.is_nmt()) {
            thread().meter.set(Some(meter.count(allocated, freed)));
        }
        let change = Counts {
            allocated_bytes: allocated as u64,
            allocations: u64::from(allocated > 0),
            freed_bytes: freed as u64,
            frees: u64::from(freed > 0),
            lent: lent as isize as u64,
            ..Counts::ZERO
        };
        let Some(account) = self.account else {
            tags::apply(self.tag, &change);
            return 0;
        };
        account.shard.add(&change);
        account.shard.renew()
    }

    /// After an allocation was counted: opens the fast path again, and tells the profiler.
    #[inline]
    fn conclude(self, block: &Placed, size: usize, credit: u64, mean: u64) {
        if let Some(account) = self.account {
            if block.owner.is_sampled() {
                sampling::rearm(account, mean);
            }
            let next_sample = if mean == 0 { u64::MAX } else { sampling::distance(account) };
            account.shard.allow(credit.min(next_sample));
        }
        if block.owner.is_sampled() {
            observer::notify(|it| {
                (it.allocated)(block.address, size, &Tag::of(self.tag), mean as usize)
            });
        }
        self.heap.inspect(|heap| upkeep::chores(heap, self.tag));
    }
}

#[inline]
fn forget_sample(block: &mut Placed) {
    if block.owner.is_sampled() {
        observer::notify(|it| (it.freed)(block.address));
        block.relabel(Owner::new(block.owner.tag(), false));
    }
}

#[inline(never)]
pub(super) extern "C" fn allocate(request: Request, zeroed: bool) -> *mut u8 {
    let (layout, size) = (request.layout(), request.layout().size());
    if NATIVE && thread().lacks_metadata() {
        upkeep::relieve(0);
    }
    let block = thread().with_heap(|heap| {
        let account = heap.and_then(|_| thread().account_to_allocate_in());
        let node = account.and_then(|it| it.shard.node()).unwrap_or(&builtin::UNTAGGED);
        if account.is_none() && thread().is_starved() {
            alarm::refused(thread().current_tag().node(), size, Errno::NO_MEMORY);
            return None;
        }
        let books = Books { heap, account, tag: node.id() };
        let claim = books.admit(node, size, size).ok()?;
        let (owner, mean) = books.next_owner(size);
        let block = books.place(node, Order { layout, owner, zeroed })?;
        let credit = books.count(size, 0, block.lent);
        drop(claim);
        books.conclude(&block, size, credit, mean);
        Some(block.as_ptr())
    });
    block.unwrap_or(null_mut())
}

/// # Safety
/// The caller gives up the block at `address`, as for [`Placed::at`].
#[inline(never)]
pub(super) unsafe extern "C" fn free(address: usize, request: Request) {
    let layout = request.layout();
    // A free can do without a heap, so it borrows none.
    let heap = if NATIVE { thread().settle_in() } else { thread().home() };
    // SAFETY: by the caller's promise.
    let mut block = unsafe { Placed::at(address, layout) };
    forget_sample(&mut block);
    let tag = block.owner.tag();
    Books::of(heap, tag).count(0, layout.size(), block.lent.wrapping_neg());
    // SAFETY: the heap is this thread's.
    unsafe { block.release(heap, layout) };
    heap.inspect(|heap| upkeep::chores(heap, tag));
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(never)]
pub(super) unsafe extern "C" fn reallocate(
    pointer: *mut u8,
    old: Request,
    new: Request,
) -> *mut u8 {
    let (old, layout, size) = (old.layout(), new.layout(), new.layout().size());
    let block = thread().with_heap(|heap| {
        // SAFETY: by the caller's promise.
        let mut block = unsafe { Placed::at(pointer.addr(), old) };
        // The block keeps its id. If that tag has closed, the budgets are its heir's.
        let (books, heir) = (Books::of(heap, block.owner.tag()), Tag::of(block.owner.tag()));
        let claim = books.admit(heir.node(), size.saturating_sub(old.size()), size).ok()?;
        let (owner, mean) = books.next_owner(size);
        let order = Order { layout, owner, zeroed: false };
        if block.may_move_itself() {
            // Its address could be somebody else's as soon as it has moved.
            forget_sample(&mut block);
        }
        let (old_lent, was_sampled, mut vacated) = (block.lent, block.owner.is_sampled(), None);
        if !block.resize(old, order) {
            let moved = books.place(heir.node(), order)?;
            // SAFETY: the blocks are distinct, and both are that long.
            unsafe { moved.as_ptr().copy_from_nonoverlapping(pointer, size.min(old.size())) };
            vacated = Some(std::mem::replace(&mut block, moved));
        }
        if was_sampled {
            observer::notify(|it| (it.freed)(pointer.addr()));
        }
        let credit = books.count(size, old.size(), block.lent.wrapping_sub(old_lent));
        drop(claim);
        if let Some(vacated) = vacated {
            // SAFETY: the heap is this thread's.
            unsafe { vacated.release(heap, old) };
        }
        books.conclude(&block, size, credit, mean);
        Some(block.as_ptr())
    });
    block.unwrap_or(null_mut())
}

//! The general paths: admit, place, count, and tell whoever listens.

use super::request::Request;
use super::storage::{self, Order};
use super::{hardened, sampling};
use crate::heap::heaps::{MyAccount, MyHeap};
use crate::heap::spans::{Label, Live};
use crate::heap::threads::thread;
use crate::heap::upkeep;
use crate::os::{Errno, Extent, NATIVE};
use crate::tracker::budget::{self, Claim};
use crate::tracker::events::{self, Notice};
use crate::tracker::tags::{self, Node, builtin};
use crate::tracker::{Counts, Tag, TagId, alarm, observer, patience};
use std::ptr::null_mut;

/// One call. It is counted in this thread's account for the tag, or else in the tag itself.
#[derive(Clone, Copy)]
struct Call {
    heap: Option<MyHeap>,
    account: Option<MyAccount>,
    tag: TagId,
}

/// A hard limit said no.
struct Refused;

impl Call {
    #[inline]
    fn new(heap: Option<MyHeap>, tag: TagId) -> Call {
        Call { heap, account: heap.and_then(|heap| heap.account_for(tag, thread().current())), tag }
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
        let lag = || self.account.map_or(0, |account| account.shard.lag());
        // A panic allocates, and cannot take a refusal.
        if !thread().is_fallible() || std::thread::panicking() {
            budget::enforce_fatal(node, growth as u64, lag());
            return Ok(None);
        }
        if let Some(heap) = self.heap.filter(|_| budget::is_near(node)) {
            // The thread's other tags may be under the same limit.
            heap.publish();
        }
        budget::claim_if(node, growth as u64, lag(), || thread().can_take_refusal())
            .map(Some)
            .map_err(|why| {
                events::emit(Notice::Failure { node, size, over_budget: true });
                budget::last_words::prepare(why);
                Refused
            })
    }

    /// The label of the next block, and the profiler's mean.
    #[inline]
    fn next_label(self, size: usize) -> (Label, u64) {
        let mean = sampling::mean();
        (Label::new(self.tag, sampling::picks(size, mean) && !self.tag.is_nmt()), mean)
    }

    /// Places a block. If the system refuses, it makes room and tries again before it raises the alarm.
    #[inline]
    fn place(self, node: &'static Node, order: Order) -> Option<Live> {
        let mut relieved = false;
        loop {
            match storage::place(self.heap, self.account, order) {
                Ok(block) => return Some(block),
                Err(_) if !relieved && upkeep::relieve(order.layout.size()) => relieved = true,
                Err(_) if patience::wait() => {}
                Err(errno) => {
                    alarm::refused(node, order.layout.size(), errno);
                    return None;
                }
            }
        }
    }

    /// Counts a new block and a freed one in one step. A size of zero is no block.
    #[inline]
    fn count(self, allocated: usize, freed: usize, lent: usize) {
        if let Some(meter) = thread().meter.get().filter(|_| !self.tag.is_nmt()) {
            thread().meter.set(Some(meter.count(allocated, freed)));
        }
        let change = Counts {
            allocated_bytes: allocated as u64,
            allocations: u64::from(allocated > 0),
            freed_bytes: freed as u64,
            frees: u64::from(freed > 0),
            lent: lent as u64,
            ..Counts::ZERO
        };
        match self.account {
            Some(account) => account.shard.add(&change),
            None => tags::apply(self.tag, &change),
        }
        thread().may_allocate.overdraw(allocated);
        thread().may_free.overdraw(freed);
    }

    /// After an allocation was counted under `claim`: tells the profiler, and opens the fast path again.
    #[inline]
    fn conclude(self, block: Live, claim: Option<Claim>, mean: u64) -> *mut u8 {
        let (thread, label) = (thread(), storage::label(&block));
        let is_due = thread.may_allocate.is_overdrawn() || thread.may_free.is_overdrawn();
        // The gauges must know of a large block before its claim ends.
        let credit = self.heap.filter(|_| is_due).map(|heap| (heap, heap.settle(thread.current())));
        drop(claim);
        // The account has just counted a block, so it is still active.
        if let (Some(heap), Some(account)) = (self.heap, self.account) {
            thread.vet(heap, account);
            heap.open_gate(account);
        }
        if label.is_sampled() {
            observer::notify(|it| {
                (it.allocated)(block.address(), block.size(), &Tag::of(self.tag), mean as usize)
            });
        }
        if let Some((heap, credit)) = credit {
            thread.may_free.grant(credit);
            thread.may_allocate.grant(credit.min(upkeep::chores(heap, self.tag)));
        }
        thread.may_allocate.cap(sampling::distance(mean));
        block.into_ptr()
    }
}

/// For a thread that has just overdrawn its credit for frees, with a block of `tag`.
#[inline(never)]
pub(super) fn renew_after_free(heap: MyHeap, tag: TagId) {
    let (thread, credit) = (thread(), heap.settle(thread().current()));
    thread.may_free.grant(credit);
    // It only shrinks here, since more must first be admitted by the budgets.
    thread.may_allocate.cap(credit);
    upkeep::chores(heap, tag);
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
        let call = Call { heap, account, tag: node.id() };
        let claim = call.admit(node, size, size).ok()?;
        let (label, mean) = call.next_label(size);
        let block = call.place(node, Order { layout, label, zeroed, outgrown: None })?;
        call.count(size, 0, storage::lent(&block));
        Some(call.conclude(block, claim, mean))
    });
    block.unwrap_or(null_mut())
}

#[inline(never)]
pub(super) extern "C" fn free(block: Live) {
    // A free can do without a heap, so it borrows none.
    free_in(if NATIVE { thread().home_or_new() } else { thread().home() }, block);
}

#[inline(always)]
pub(super) fn free_in(heap: Option<MyHeap>, block: Live) {
    let label = storage::label(&block);
    if label.is_sampled() {
        observer::notify(|it| (it.freed)(block.address()));
    }
    let call = Call::new(heap, label.tag());
    call.count(0, block.size(), storage::lent(&block).wrapping_neg());
    storage::release(block, heap, call.account);
    if let Some(heap) = heap.filter(|_| thread().may_free.is_overdrawn()) {
        renew_after_free(heap, call.tag);
    }
}

#[inline(never)]
pub(super) extern "C" fn reallocate(block: Live, request: Request) -> *mut u8 {
    let (layout, size, old_size) = (request.layout(), request.layout().size(), block.size());
    let block = thread().with_heap(|heap| {
        let (old_label, old_lent) = (storage::label(&block), storage::lent(&block));
        // The block keeps its id. If that tag has closed, the budgets are its heir's.
        let (call, heir) = (Call::new(heap, old_label.tag()), Tag::of(old_label.tag()));
        let claim = call.admit(heir.node(), size.saturating_sub(old_size), size).ok()?;
        let (label, mean) = call.next_label(size);
        let outgrown = Some(Extent::at(block.address(), old_size)).filter(|_| size > old_size);
        let order = Order { layout, label, zeroed: false, outgrown };
        let sample = old_label.is_sampled().then(|| SetAside::new(&block));
        let (block, vacated) = match refit(call, heir.node(), block, order) {
            Ok(blocks) => blocks,
            Err(block) => {
                sample.inspect(|sample| sample.put_back(&block));
                return None;
            }
        };
        sample.inspect(SetAside::forget);
        call.count(size, old_size, storage::lent(&block).wrapping_sub(old_lent));
        vacated.into_iter().for_each(|vacated| storage::release(vacated, heap, call.account));
        Some(call.conclude(block, claim, mean))
    });
    block.unwrap_or(null_mut())
}

/// Makes a block count for its capacity, as a reallocation would. No budget is asked, since the
/// block has that memory already.
#[cfg(feature = "malloc")]
#[cold]
pub(super) fn count_whole(mut block: Live) {
    let (counted, lent) = (block.size(), storage::lent(&block));
    block.set_size(block.capacity());
    let call = Call::new(thread().home(), storage::label(&block).tag());
    call.count(block.size(), counted, storage::lent(&block).wrapping_sub(lent));
    call.heap.inspect(|heap| renew_after_free(*heap, call.tag));
}

/// Makes a block fit `order`. Returns it, and the block that it was copied out of, if any.
fn refit(
    call: Call,
    node: &'static Node,
    block: Live,
    order: Order,
) -> Result<(Live, Option<Live>), Live> {
    let block = match storage::resize(block, order) {
        Ok(mut resized) => {
            storage::relabel(&mut resized, order.label);
            return Ok((resized, None));
        }
        Err(block) => block,
    };
    let shrinks = order.layout.size() <= block.size();
    let moved = match shrinks {
        true => storage::place(call.heap, call.account, order).ok(),
        false => call.place(node, order),
    };
    if let Some(mut moved) = moved {
        moved.copy_from(&block);
        return Ok((moved, Some(block)));
    }
    if !shrinks {
        return Err(block);
    }
    // A shrink never fails. The block may have no label of its own, so it is no sample.
    hardened::note_oversized();
    let mut block = storage::shrink_in_place(block, order);
    storage::relabel(&mut block, Label::new(call.tag, false));
    Ok((block, None))
}

/// The sample of a block that is being reallocated. The block's address may be another thread's as soon
/// as it has moved, so meanwhile the sample goes by an odd number that only this thread uses.
struct SetAside(usize);

impl SetAside {
    fn new(block: &Live) -> SetAside {
        let key = std::ptr::from_ref(thread()).addr() | 1;
        observer::notify(|it| (it.moved)(block.address(), key));
        SetAside(key)
    }

    fn put_back(&self, block: &Live) {
        observer::notify(|it| (it.moved)(self.0, block.address()));
    }

    fn forget(&self) {
        observer::notify(|it| (it.freed)(self.0));
    }
}

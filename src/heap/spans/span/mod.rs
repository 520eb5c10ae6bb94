//! The descriptor of a span, or of a large or huge block.

#![allow(unsafe_code)]

mod flow;

use super::block::FreeList;
use super::{Account, Class, Heap, Label, Owner};
use crate::heap::pages::{Run, SLICE, page_map};
use crate::os::atomic::AtomicU64;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{Extent, Link, Solo, require};
use crate::tracker::TagId;

/// Keeps `used` above any level while the span's threshold is zero.
const BIAS: u32 = 1 << 20;

/// Beside the heap's address: the span holds any tag's blocks.
const SHARED: usize = 1;
/// Beside [`SHARED`]: the class is not small, so the span may have several slices.
const BULKY: usize = 2;

/// Set while the span's blocks come straight from fresh pages, and none has been used twice.
const PRISTINE: u8 = 1 << 7;

/// What a descriptor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Nothing starts here.
    Unused,
    /// A later slice of a span; `start` leads to the first.
    Follower,
    /// A span that its heap allocates from. It is never due.
    Current,
    /// A span that may have room, in its class's list. It is due when it is empty.
    Partial,
    /// A span in the heap's list of full ones. It is due when an eighth of it is free.
    Full,
    /// One block in a run of an arena.
    Large,
    /// One block in a mapping of its own.
    Huge,
    /// An empty span that its heap keeps. It is never due.
    Spare,
}

/// Zeroes are an unused descriptor.
#[repr(C, align(64))]
pub(crate) struct Span {
    /// The heap's address, with [`SHARED`] and [`BULKY`]. Written under that heap's lock.
    heap: Solo<usize>,
    /// Written under the heap's lock.
    pub(super) account: Link<Account>,
    /// The heap's thread. While the span is not current, others may take it under the heap's lock.
    local: FreeList,
    /// Any thread: the offset of the first block plus one in the high half, the level in the low.
    remote: AtomicU64,
    /// Under the heap's lock.
    pub(super) next: Link<Span>,
    pub(super) previous: Link<Span>,
    /// Written by the heap's thread. For a large or huge block, its length in slices.
    used: Solo<u32>,
    /// The owner, or a shared span's stride. It stays the same while a block is in use.
    label: Label,
    /// The number of the first slice.
    start: Solo<u32>,
    carved: Solo<u16>,
    /// The class, and [`PRISTINE`], which only the heap's thread changes.
    class: Solo<u8>,
    /// Written under the heap's lock, or by whoever holds a large or huge block.
    role: Solo<u8>,
}

static_assertions::const_assert_eq!(size_of::<Span>(), page_map::DESCRIPTOR);
static_assertions::const_assert_eq!(std::mem::offset_of!(Span, heap), 0);

impl Span {
    /// The descriptor of the slice that holds `address`.
    ///
    /// # Safety
    /// `address` is in an arena, or in the first slice of a huge block.
    #[inline(always)]
    pub(crate) unsafe fn at(address: usize) -> &'static Span {
        // SAFETY: those addresses are covered, leaves stay mapped, and all fields are atomics.
        unsafe { &*std::ptr::with_exposed_provenance(page_map::locate(address)) }
    }

    /// The span or the large or huge block that the slice of `address` starts or follows in.
    pub(crate) fn find(address: usize) -> Option<&'static Span> {
        // SAFETY: leaves stay mapped, and zeroes are a valid descriptor.
        let read = |at| unsafe { &*std::ptr::with_exposed_provenance::<Span>(at) };
        let span = read(page_map::find(address)?);
        let first = match span.role() {
            Role::Follower => read(page_map::find(span.base())?),
            _ => span,
        };
        (!matches!(first.role(), Role::Unused | Role::Follower)).then_some(first)
    }

    /// The descriptor of the first slice, for a caller that holds a block in this one.
    #[inline(always)]
    pub(crate) fn first(&'static self) -> &'static Span {
        if self.role.get() == Role::Follower as u8 {
            // SAFETY: a follower's `start` is in the same arena.
            unsafe { Span::at(self.base()) }
        } else {
            self
        }
    }

    #[inline(always)]
    pub(crate) fn role(&self) -> Role {
        use Role::*;
        // Pairs with `set_role`: a reader that holds no block sees the span as it was set up.
        match self.role.acquire() {
            1 => Follower,
            2 => Current,
            3 => Partial,
            4 => Full,
            5 => Large,
            6 => Huge,
            7 => Spare,
            _ => Unused,
        }
    }

    fn set_role(&self, role: Role) {
        // Pairs with `role`.
        self.role.release(role as u8);
    }

    /// Whether it is one of `account`'s own spans.
    #[inline(always)]
    pub(crate) fn is_dedicated_to(&self, account: &Account) -> bool {
        let account = std::ptr::from_ref(account).addr();
        require!(account == self: Span.account, { return false });
        true
    }

    /// Whether it is one of `heap`'s spans, and holds blocks of one tag.
    #[inline(always)]
    pub(crate) fn is_dedicated_in(&self, heap: &Heap) -> bool {
        let heap = heap.address();
        require!(heap == self: Span.heap, { return false });
        true
    }

    /// Whether it is one of `heap`'s shared spans, and of a small class.
    #[inline(always)]
    pub(crate) fn is_small_shared_in(&self, heap: &Heap) -> bool {
        let heap = heap.address() + SHARED;
        require!(heap == self: Span.heap, { return false });
        true
    }

    #[inline(always)]
    pub(crate) fn belongs_to(&self, heap: &Heap) -> bool {
        self.heap.get() & !(SHARED | BULKY) == heap.address()
    }

    /// Like `belongs_to`, for a caller that holds `heap`'s lock but no block of the span.
    pub(super) fn has_come_to(&self, heap: &Heap) -> bool {
        // Pairs with `assign`: an inherited span's role was changed under another heap's lock.
        self.heap.acquire() & !(SHARED | BULKY) == heap.address()
    }

    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        self.heap.get() & SHARED != 0
    }

    /// Whether it holds blocks of a class, for a caller that has one of them.
    #[inline(always)]
    pub(crate) fn has_class(&self) -> bool {
        self.heap.get() != 0
    }

    /// # Safety
    /// The caller holds a block of this span, which has a class.
    #[inline(always)]
    pub(crate) unsafe fn account(&self) -> &'static Account {
        // SAFETY: it is set before a block is carved, and cleared when the last one is free.
        unsafe { self.account.get().unwrap_unchecked() }
    }

    #[inline(always)]
    pub(crate) fn class(&self) -> Class {
        // SAFETY: only zero and the bits of a class are stored, besides the flag.
        unsafe { Class::from_bits(self.class.get() & !PRISTINE) }
    }

    #[inline(always)]
    pub(crate) fn base(&self) -> usize {
        self.start.get() as usize * SLICE
    }

    /// Whether the block that was just taken from this current span is zeroes after its first word.
    pub(crate) fn is_pristine(&self) -> bool {
        self.class.get() & PRISTINE != 0
    }

    pub(crate) fn extent(&self) -> Extent {
        match self.role() {
            Role::Large | Role::Huge => Extent::at(self.base(), self.used.get() as usize * SLICE),
            _ => Extent::at(self.base(), self.class().span_len()),
        }
    }

    /// The label of the block at `address`: its own in a shared span, else the span's.
    ///
    /// # Safety
    /// The caller holds the block at `address`, in this span.
    #[inline(always)]
    pub(crate) unsafe fn label(&self, address: usize) -> &Label {
        if self.is_shared() {
            // SAFETY: the block keeps the span in being.
            unsafe { Label::of(self.base(), self.class(), address) }
        } else {
            &self.label
        }
    }

    /// Like `label`, in a shared span of a small class.
    ///
    /// # Safety
    /// As for `label`.
    #[inline(always)]
    pub(crate) unsafe fn small_label(&self, address: usize) -> &Label {
        // SAFETY: the block keeps the span in being, and a small class has spans of one slice.
        unsafe { Label::in_slice(address, self.label.stride()) }
    }

    /// The owner of a span that is not shared.
    pub(crate) fn owner(&self) -> Owner {
        self.label.get()
    }

    /// The start and label of the carved block of this shared span that holds `address`.
    ///
    /// # Safety
    /// The span stays in being while the label is used.
    pub(crate) unsafe fn label_at(&self, address: usize) -> Option<(usize, &Label)> {
        let (base, class) = (self.base(), self.class());
        let index = address.checked_sub(base)? / class.size();
        // Pairs with `carve`: the labels of carved blocks are initialised.
        (self.is_shared() && index < usize::from(self.carved.acquire())).then(|| {
            let start = base + index * class.size();
            // SAFETY: by the caller's promise, and a block starts there.
            (start, unsafe { Label::of(base, class, start) })
        })
    }

    /// Describes a large or huge block.
    ///
    /// # Safety
    /// The caller holds `extent`, a run or a huge mapping.
    pub(crate) unsafe fn open_single(extent: Extent, role: Role, owner: Owner) {
        // SAFETY: by the caller's promise.
        let span = unsafe { Span::at(extent.start) };
        span.start.set((extent.start / SLICE) as u32);
        span.used.set((extent.len() / SLICE) as u32);
        span.label.set(owner);
        span.set_role(role);
    }

    /// Describes an empty current span. The caller holds the lock of `account`'s heap.
    ///
    /// # Safety
    /// The caller holds the run, which has the class's length.
    pub(super) unsafe fn open(run: Run, class: Class, account: &'static Account) -> &'static Span {
        let extent = run.extent;
        // SAFETY: by the caller's promise.
        let at = |address| unsafe { Span::at(address) };
        let span = at(extent.start);
        // SAFETY: zero is the empty list.
        unsafe { span.local.replace(0) };
        // Nobody has a block of it yet, and whatever hands one over orders this.
        span.remote.store(0, Relaxed);
        span.used.set(BIAS);
        span.carved.set(0);
        span.class.set(class.bits() | if run.stale.is_empty() { PRISTINE } else { 0 });
        match account.shard.tag() {
            TagId::NONE => span.label.set_stride(class.stride()),
            tag => span.label.set(Owner::new(tag, false)),
        }
        span.start.set((extent.start / SLICE) as u32);
        span.assign(account);
        for follower in (extent.start + SLICE..extent.end).step_by(SLICE).map(at) {
            follower.start.set(span.start.get());
            follower.set_role(Role::Follower);
        }
        span.set_role(Role::Current);
        span
    }

    /// Makes it `account`'s. The caller holds the lock of the heap that it was in, if any.
    pub(super) fn assign(&self, account: &'static Account) {
        self.account.set(Some(account));
        let flags = match account.shard.tag() {
            TagId::NONE if self.class().is_small() => SHARED,
            TagId::NONE => SHARED | BULKY,
            _ => 0,
        };
        // Pairs with `has_come_to`.
        self.heap.release(account.heap().address() + flags);
    }

    /// Makes the descriptors unused, before the memory is given back, and returns its extent.
    pub(crate) fn close(&self) -> Extent {
        let extent = self.extent();
        if self.has_class() {
            for address in (extent.start + SLICE..extent.end).step_by(SLICE) {
                // SAFETY: the span's slices are in an arena.
                unsafe { Span::at(address) }.set_role(Role::Unused);
            }
        }
        self.heap.set(0);
        self.account.set(None);
        self.set_role(Role::Unused);
        extent
    }
}

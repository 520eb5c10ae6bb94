//! How blocks leave a span and come back, from its heap's thread and from others.
//!
//! The heap's thread frees onto `local` and lowers `used`. Others push onto `remote` and raise its
//! *level*, which starts at a threshold that depends on the span's [`Role`]:
//!
//! ```text
//! used  = BIAS + blocks carved − blocks on `local`
//! level = threshold + blocks on `remote`
//! used ≤ level  ⇔  blocks in use ≤ threshold − BIAS
//! ```
//!
//! So one comparison tells either kind of freer that the span is *due*: a full one has room again, or
//! a partial one is empty. The freer then takes the heap's lock and looks again. If two freers race
//! and both miss it, the next free or `trim` finds it.

#![allow(unsafe_code)]

use super::{BIAS, PRISTINE, Role, Span};
use crate::heap::spans::block::FreeList;
use crate::heap::spans::{Block, Label, Owner};
use crate::os::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::os::require;

/// How much of a span is linked up at a time, so that untouched pages stay so.
const CARVE: usize = 4 << 10;

impl Span {
    /// Frees a block, and says whether the span is due.
    ///
    /// # Safety
    /// The block is this span's, and the calling thread holds the span's heap.
    #[inline(always)]
    pub(crate) unsafe fn free_local(&self, block: Block) -> bool {
        self.local.push(block);
        let used = self.used.get() - 1;
        // Pairs with `is_due`: whoever gives the span back comes after the writes above.
        self.used.release(used);
        // A hint only; `is_due` decides.
        require!(used > self: Span.remote, { return true });
        false
    }

    /// Frees a block without a lock, and says whether the span may be due.
    ///
    /// # Safety
    /// The block is this span's.
    #[inline(always)]
    pub(crate) unsafe fn free_remote(&self, block: Block) -> bool {
        let base = self.base();
        let head = ((block.address() - base + 1) as u64) << 32;
        let mut word = self.remote.load(Relaxed);
        loop {
            block.link(first_remote(word, base));
            let level = word as u32 + 1;
            // `Release` pairs with `refill` and `is_due`, which may then use the block's memory.
            // `Acquire` pairs with `change_role`, so that `used` is no older than the threshold.
            match self.remote.compare_exchange_weak(word, head | u64::from(level), AcqRel, Relaxed)
            {
                // The span may be gone by now. Then this is noise, which `is_due` filters out.
                Ok(_) => return self.used.get() <= level,
                Err(now) => word = now,
            }
        }
    }

    /// Moves free blocks into `bin`, which is empty. Returns false if there are none.
    ///
    /// # Safety
    /// The span is current, and the calling thread holds its heap.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn refill(&self, bin: &FreeList) -> bool {
        // SAFETY: by the caller's promise.
        if unsafe { self.refill_locally(bin) } {
            return true;
        }
        // A hint only; the swap decides.
        if self.remote.load(Relaxed) != 0 {
            // `Acquire` pairs with `free_remote`. A current span's threshold is zero.
            let word = self.remote.swap(0, Acquire);
            self.class.set(self.class.get() & !PRISTINE);
            // SAFETY: the freers linked those blocks and gave them up.
            unsafe { bin.replace(first_remote(word, self.base())) };
            return true;
        }
        self.carve(bin)
    }

    /// Like `refill`, with only the blocks that this thread has freed.
    ///
    /// # Safety
    /// As for `refill`.
    #[inline(always)]
    pub(in crate::heap::spans) unsafe fn refill_locally(&self, bin: &FreeList) -> bool {
        if self.local.is_empty() {
            return false;
        }
        bin.take_from(&self.local);
        self.class.set(self.class.get() & !PRISTINE);
        self.used.set(BIAS + u32::from(self.carved.get()));
        true
    }

    #[inline(never)]
    fn carve(&self, bin: &FreeList) -> bool {
        let (class, shared, base) = (self.class(), self.is_shared(), self.base());
        let (size, carved) = (class.size(), usize::from(self.carved.get()));
        let count = (class.capacity(shared) - carved).min(class.block_index(CARVE).max(1));
        if count == 0 {
            return false;
        }
        let first = base + carved * size;
        for index in 0..count {
            let address = first + index * size;
            // SAFETY: blocks past `carved` are the span's, and nobody has had them.
            unsafe {
                Block::at(address).link(if index + 1 < count { address + size } else { 0 });
                if shared {
                    Label::of(base, class, address).set(Owner::NOBODY);
                }
            }
        }
        // SAFETY: they were linked just now.
        unsafe { bin.replace(first) };
        self.used.add(count as u32);
        // Pairs with `label_at`.
        self.carved.release((carved + count) as u16);
        true
    }

    fn threshold(&self, role: Role) -> u32 {
        match role {
            Role::Partial => BIAS,
            Role::Full => {
                let capacity = self.class().capacity(self.is_shared()) as u32;
                BIAS + capacity - capacity.div_ceil(8)
            }
            _ => 0,
        }
    }

    /// Changes between current, partial, full and spare. The caller holds the heap's lock.
    pub(in crate::heap::spans) fn change_role(&self, role: Role) {
        let shift =
            u64::from(self.threshold(role)).wrapping_sub(self.threshold(self.role()).into());
        // One step with the frees: each is counted before it, or sees the new threshold. `Release`
        // pairs with `free_remote`.
        self.remote.fetch_add(shift, AcqRel);
        self.set_role(role);
    }

    /// The caller holds the heap's lock.
    pub(in crate::heap::spans) fn is_due(&self) -> bool {
        // These pair with `free_local` and `free_remote`. Unless the span is current, `used` only
        // falls and the level only rises, so a stale value errs towards "not yet".
        self.role() != Role::Current && self.used.acquire() <= self.remote.load(Acquire) as u32
    }

    /// Whether its counts add up. The caller holds the heap's lock.
    pub(in crate::heap::spans) fn is_consistent(&self) -> bool {
        let carved = u32::from(self.carved.get());
        let remote = (self.remote.load(Acquire) as u32).wrapping_sub(self.threshold(self.role()));
        let out = self.used.acquire().wrapping_sub(BIAS);
        remote <= out && out <= carved && carved as usize <= self.class().capacity(self.is_shared())
    }
}

/// The address of the first block in a `remote` word, or zero.
#[inline(always)]
fn first_remote(word: u64, base: usize) -> usize {
    match (word >> 32) as usize {
        0 => 0,
        head => base + head - 1,
    }
}

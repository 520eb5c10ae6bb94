//! The bytes that a thread may still allocate, or free, before it makes a slow call.
//!
//! That call publishes the thread's counts, asks the budgets and the profiler, and takes a turn at
//! decay. So the fast paths need only one subtraction for all of those.

use std::cell::Cell;

#[repr(C)]
pub(crate) struct Credit {
    /// Below zero, a slow call is due.
    left: Cell<i64>,
    /// What `spent` is once nothing is left. It wraps.
    spent_at_zero: Cell<u64>,
}

impl Credit {
    pub(crate) const fn new() -> Credit {
        Credit { left: Cell::new(0), spent_at_zero: Cell::new(0) }
    }

    /// Spends the size of a block that exists, unless less is left.
    #[inline(always)]
    pub(crate) fn spend(&self, size: usize) -> bool {
        self.left.set(self.left.get().wrapping_sub(size as i64));
        if self.is_overdrawn() {
            crate::os::rarely();
            // Without this the compiler would keep the old value, which takes the usual case longer.
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
            self.left.set(self.left.get().wrapping_add(size as i64));
            return false;
        }
        true
    }

    /// Spends the size of a block that exists, whatever is left.
    #[inline(always)]
    pub(crate) fn overdraw(&self, size: usize) {
        self.left.set(self.left.get().saturating_sub(size as i64));
    }

    #[inline(always)]
    pub(crate) fn covers(&self, size: usize) -> bool {
        self.left.get() >= size as i64
    }

    #[inline(always)]
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.left.get() < 0
    }

    /// All that was ever spent. It wraps.
    #[inline]
    pub(crate) fn spent(&self) -> u64 {
        self.spent_at_zero.get().wrapping_sub(self.left.get() as u64)
    }

    /// Leaves exactly so many bytes.
    #[inline]
    pub(crate) fn grant(&self, bytes: u64) {
        self.spent_at_zero.set(self.spent().wrapping_add(bytes));
        self.left.set(bytes as i64);
    }

    /// Leaves at most so many bytes.
    #[inline]
    pub(crate) fn cap(&self, bytes: u64) {
        if !self.is_overdrawn() && bytes < self.left.get() as u64 {
            self.grant(bytes);
        }
    }
}

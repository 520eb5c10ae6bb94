//! The platform: system calls, thread and fork hooks, atomics and the lock.
//!
//! This is the only layer that knows what it runs on. Nothing here allocates.

mod cell;
mod compare;
mod extent;
mod processor;
mod text;
pub(crate) mod units;

#[cfg(not(loom))]
mod lock;
#[cfg(not(loom))]
pub(crate) use {lock::Lock, std::sync::atomic, std::thread_local};

#[cfg(all(target_os = "linux", not(nmt_portable), not(loom)))]
mod linux;
#[cfg(all(target_os = "linux", not(nmt_portable), not(loom)))]
pub(crate) use linux::*;

#[cfg(any(not(target_os = "linux"), nmt_portable))]
mod portable;
#[cfg(any(not(target_os = "linux"), nmt_portable))]
pub(crate) use portable::*;

#[cfg(loom)]
#[path = "../../loom-tests/platform/mod.rs"]
pub mod model;
#[cfg(loom)]
pub(crate) use model::*;

pub(crate) use cell::{Link, Solo};
pub(crate) use compare::require;
pub(crate) use extent::Extent;
pub(crate) use processor::{add_scaled_and_one, prefetch, prefetch_last, shift_and_scale};
pub(crate) use text::{Line, die};

/// The size of a transparent huge page, where the heap uses them.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Tells the compiler that the branch which calls this is the rare one.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

/// Why the system refused a call: its `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub i32);

impl Errno {
    pub(crate) const NO_MEMORY: Errno = Errno(12);
}

/// What may be done with the pages of a [`Region`](crate::vm::Region).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// Any access faults.
    None,
    /// Writing faults.
    Read,
    /// What freshly committed pages allow.
    ReadWrite,
    /// For finished machine code.
    ReadExecute,
    /// For machine code that is patched while it runs. Some systems refuse it.
    ReadWriteExecute,
}

/// The functions that run around `fork`.
pub(crate) struct ForkHooks {
    pub prepare: extern "C" fn(),
    pub parent: extern "C" fn(),
    pub child: extern "C" fn(),
}

//! The types in the calls of every back end.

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

/// One module's part in a `fork`. `process/fork` lists them all, in their order.
pub(crate) struct ForkHandler {
    /// Takes the module's locks, and keeps them.
    pub prepare: fn(),
    /// Releases them. It must follow `prepare`, on the same thread.
    pub resume: unsafe fn(in_child: bool),
}

impl ForkHandler {
    /// For a module that has nothing to do in this build.
    pub(crate) const NONE: ForkHandler = ForkHandler { prepare: || {}, resume: |_| {} };
}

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

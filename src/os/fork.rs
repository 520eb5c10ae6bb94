//! What the layers above need in order to survive a `fork`.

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

/// The [`ForkHandler`] that only holds a static lock.
macro_rules! holding {
    ($lock:path) => {{
        #[allow(unsafe_code)]
        unsafe fn resume(_: bool) {
            // SAFETY: `prepare` took it on this thread.
            unsafe { $lock.release_after_fork() }
        }
        $crate::os::ForkHandler { prepare: || $lock.hold_for_fork(), resume }
    }};
}
pub(crate) use holding;

//! A sampling heap profiler: which code allocated the memory.
//!
//! ```
//! #[global_allocator]
//! static ALLOC: nmt::Nmt = nmt::Nmt::new();
//!
//! # #[cfg(not(all(target_os = "linux", not(nmt_portable))))] fn main() {}
//! # #[cfg(all(target_os = "linux", not(nmt_portable)))]
//! fn main() -> Result<(), nmt::Error> {
//!     nmt::profile::start(512 << 10)?;
//!     let cache = std::hint::black_box(vec![1u8; 64 << 20]);
//!     print!("{}", nmt::profile::folded()?);
//!     drop(cache);
//!     Ok(())
//! }
//! ```
//!
//! It runs on Linux, on x86_64 and aarch64. Elsewhere everything that can fail returns an error
//! that says so.

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(nmt_portable)
))]
#[path = "linux/mod.rs"]
mod profiler;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(nmt_portable)
)))]
#[path = "unsupported.rs"]
mod profiler;

use crate::Error;

/// Starts sampling allocations, on average one for every so many bytes.
///
/// 512 KiB suits production. Calling this again changes the mean and keeps the samples so far,
/// since each is scaled by the mean at which it was taken.
///
/// # Errors
/// If the mean is zero, or [`Nmt`](crate::Nmt) is not the global allocator.
pub fn start(mean_bytes_between_samples: usize) -> Result<(), Error> {
    profiler::start(mean_bytes_between_samples)
}

/// Stops taking samples. Those already taken stay in use until their blocks are freed.
pub fn stop() {
    profiler::stop();
}

/// The profile so far as a gzipped `profile.proto`, which opens on the bytes in use.
///
/// It has the sample types `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`, and
/// a `tag` label on every sample. Before the first [`start`] it has no samples, and a comment that
/// says why.
///
/// # Errors
/// If `/proc` is not mounted.
pub fn pprof() -> Result<Vec<u8>, Error> {
    profiler::pprof(Opening::InUse)
}

/// The same profile as [`pprof`], but it opens on the bytes ever allocated, as Go's
/// `/debug/pprof/allocs` does.
///
/// # Errors
/// If `/proc` is not mounted.
pub fn pprof_allocs() -> Result<Vec<u8>, Error> {
    profiler::pprof(Opening::Allocated)
}

/// The bytes in use as folded stacks, for flame graph tools. Each line is
/// `[tag];outermost;...;innermost bytes`.
///
/// # Errors
/// If `/proc` is not mounted.
pub fn folded() -> Result<String, Error> {
    profiler::folded()
}

/// The functions, innermost first, that reserved the `Region` at `address` while profiling was on.
pub(crate) fn reservation_stack(address: usize) -> Option<Vec<String>> {
    profiler::reservation_stack(address)
}

/// The ascending addresses at which [`reservation_stack`] may change its answer.
pub(crate) fn reservation_edges() -> Vec<usize> {
    profiler::reservation_edges()
}

/// Which figure a viewer shows until it is asked for another.
#[derive(Clone, Copy)]
enum Opening {
    InUse,
    Allocated,
}

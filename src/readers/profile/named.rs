//! The profile of this process, with names.

use super::collect;
use super::export::{self, pprof::Opening};
use super::model::{Samples, Site};
use super::symbols::Symbols;
use crate::Error;
use crate::front::scope::as_reader;
use crate::tracker::census;
use crate::tracker::tags::builtin::READERS;

/// Work that allocated more than this does not wait for its free pages to decay.
const WORTH_A_TRIM: u64 = 8 << 20;

/// The profile so far as a gzipped `profile.proto`, which opens on the bytes in use.
///
/// It has the sample types `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`, and
/// a `tag` label on every sample. Before the first [`start`](super::start) it has no samples, and a comment that
/// says why.
///
/// # Errors
/// If `/proc` is not mounted.
pub fn pprof() -> Result<Vec<u8>, Error> {
    write_pprof(Opening::InUse)
}

/// The same profile as [`pprof`], but it opens on the bytes ever allocated, as Go's
/// `/debug/pprof/allocs` does.
///
/// # Errors
/// If `/proc` is not mounted.
pub fn pprof_allocs() -> Result<Vec<u8>, Error> {
    write_pprof(Opening::Allocated)
}

/// The bytes in use as folded stacks, for flame graph tools. Each line is
/// `[tag];outermost;...;innermost bytes`.
///
/// ```
/// #[global_allocator]
/// static ALLOC: nmt::Nmt = nmt::Nmt::new();
///
/// # #[cfg(not(all(target_os = "linux", not(nmt_portable))))] fn main() {}
/// # #[cfg(all(target_os = "linux", not(nmt_portable)))]
/// fn main() -> Result<(), nmt::Error> {
///     nmt::profile::start(512 << 10)?;
///     let cache = std::hint::black_box(vec![1u8; 64 << 20]);
///     print!("{}", nmt::profile::folded()?);
///     drop(cache);
///     Ok(())
/// }
/// ```
///
/// # Errors
/// If `/proc` is not mounted.
pub fn folded() -> Result<String, Error> {
    write(
        |site| site.live.samples > 0,
        |samples, symbols| Ok(export::folded::encode(samples, symbols)),
    )
}

fn write_pprof(opening: Opening) -> Result<Vec<u8>, Error> {
    write(
        |_| true,
        |samples, symbols| {
            export::pprof::encode(samples, symbols, opening)
                .map_err(|cause| Error::io("cannot compress the profile", cause))
        },
    )
}

/// Names only the sites that are `wanted`.
fn write<T: Clone>(
    wanted: fn(&Site) -> bool,
    encode: impl FnOnce(&Samples, &Symbols) -> Result<T, Error>,
) -> Result<T, Error> {
    let encoded = symbolising(|| {
        let mut samples = collect::samples(None);
        samples.sites.retain(wanted);
        encode(&samples, &Symbols::resolve(&samples, &collect::code()?))
    })?;
    // The copy is the caller's.
    Ok(encoded.clone())
}

/// The names of the stack that reserved the region around `address`, innermost first.
pub(crate) fn reservation_stack(address: usize) -> Option<Vec<String>> {
    collect::reservation_names(address, |samples| {
        symbolising(|| {
            let symbols = Symbols::resolve(samples, &collect::code().ok()?);
            Some(&*symbols.names(&samples.sites.first()?.stack).leak())
        })
    })
}

/// Charges the work to nmt, and gives back the pages that it is done with.
fn symbolising<R>(work: impl FnOnce() -> R) -> R {
    let allocated = || census::usage(&READERS).allocated_bytes;
    let before = allocated();
    let result = as_reader(work);
    if allocated() - before > WORTH_A_TRIM {
        crate::trim();
    }
    result
}

//! The profiler, in layers. Each uses only those above it.
//!
//! | Part | Its job | Runs |
//! |---|---|---|
//! | `unwind` | finds the return addresses on the stack | inside the allocator |
//! | `store` | holds stacks, their totals and the sampled blocks | inside the allocator |
//! | `hooks` | hears of sampled blocks and regions from the heap | inside the allocator |
//! | `snapshot` | copies the store | on request |
//! | `symbols` | names addresses | on request |
//! | `export` | writes pprof and folded stacks | on request |
//!
//! There is one lock, around the store. Under it nothing is allocated but metadata memory.

mod export;
mod hooks;
mod snapshot;
mod store;
mod symbols;
mod unwind;

use super::Opening;
use crate::front::scope::{as_reader, is_global};
use crate::tracker::census;
use crate::tracker::tags::builtin::READERS;
use crate::{Error, ErrorKind};
use hooks::STORE;
use snapshot::Snapshot;
use symbols::Symbols;

pub(super) use hooks::stop;

/// Work that allocated more than this does not wait for its free pages to decay.
const WORTH_A_TRIM: u64 = 8 << 20;

pub(super) fn start(mean: usize) -> Result<(), Error> {
    if mean == 0 {
        let message = "the mean between samples must be at least 1 byte; 524288 suits production";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if !is_global() {
        let message = "cannot profile the heap: nmt::Nmt is not the #[global_allocator]";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    as_reader(|| hooks::start(mean));
    Ok(())
}

pub(super) fn pprof(opening: Opening) -> Result<Vec<u8>, Error> {
    write(Snapshot::of_everything, |snapshot, symbols| {
        export::pprof::encode(snapshot, symbols, opening)
            .map_err(|cause| Error::io("cannot compress the profile", cause))
    })
}

pub(super) fn folded() -> Result<String, Error> {
    write(Snapshot::of_blocks_in_use, |snapshot, symbols| {
        Ok(export::folded::encode(snapshot, symbols))
    })
}

fn write<T: Clone>(
    take: fn() -> Snapshot,
    encode: impl FnOnce(&Snapshot, &Symbols) -> Result<T, Error>,
) -> Result<T, Error> {
    let encoded = symbolising(|| {
        let snapshot = take();
        encode(&snapshot, &Symbols::resolve(snapshot.pcs())?)
    })?;
    // The copy is the caller's.
    Ok(encoded.clone())
}

/// A map asks about every piece of every region, and few stacks reserve them all. So the names of
/// each such stack are looked up once, and kept.
pub(super) fn reservation_stack(address: usize) -> Option<Vec<String>> {
    hooks::latest_mean()?;
    let stack = STORE.lock().regions.stack_at(address)?;
    let known = STORE.lock().regions.names(stack);
    let names = known.or_else(|| {
        let names = symbolising(|| {
            let pcs = snapshot::frames(stack);
            Some(&*Symbols::resolve(pcs.iter().copied()).ok()?.names(&pcs).leak())
        })?;
        STORE.lock().regions.keep_names(stack, names);
        Some(names)
    })?;
    Some(names.to_vec())
}

pub(super) fn reservation_edges() -> Vec<usize> {
    let extent = hooks::latest_mean().map_or(0, |_| STORE.lock().regions.extent());
    let mut edges = Vec::new();
    for index in 0..extent {
        // A statement of its own, so that nothing allocates under the lock.
        let ends = STORE.lock().regions.ends(index);
        edges.extend(ends.into_iter().flatten());
    }
    edges.sort_unstable();
    edges.dedup();
    edges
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

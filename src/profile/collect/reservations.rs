//! The stacks that reserved regions, for a map.

use nmt_model::profile::gather::{Tables, generated_names};
use nmt_model::profile::{Samples, Site};

use super::snapshot::Own;
use super::store::{STORE, has_started};

/// The names of the stack that reserved the region around `address`, which `name` gets as a profile
/// of one site. A map asks about every piece of every region, and few stacks reserve them all. So the
/// names of each such stack are looked up once, and kept.
pub(crate) fn reservation_names(
    address: usize,
    name: impl FnOnce(&Samples) -> Option<&'static [String]>,
) -> Option<Vec<String>> {
    let stack = has_started().then(|| STORE.lock().regions.stack_at(address))??;
    let known = STORE.lock().regions.names(stack);
    let names = known.or_else(|| {
        let sites = vec![Site { stack: Own.frames(stack), ..Site::default() }];
        let names = name(&Samples {
            generated: generated_names(&Own, &sites),
            sites,
            ..Samples::default()
        })?;
        STORE.lock().regions.keep_names(stack, names);
        Some(names)
    })?;
    Some(names.to_vec())
}

/// The ascending addresses at which [`reservation_names`] may change its answer.
pub(crate) fn reservation_edges() -> Vec<usize> {
    let extent = if has_started() { STORE.lock().regions.extent() } else { 0 };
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

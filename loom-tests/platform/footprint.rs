//! What a thread writes and locks outside a race, by address.

use super::execution;
use std::collections::BTreeMap;

/// How often each address was used in some way.
pub type Tally = BTreeMap<usize, usize>;

/// The atomics and locks that some work used. Plain memory is not seen, but threads share that only
/// under a lock.
#[derive(Default)]
pub struct Footprint {
    /// The atomics that were written. Every system call writes the same one.
    pub written: Tally,
    /// The locks that were taken, and would have been waited for.
    pub locked: Tally,
    /// The locks that were only tried. Each try was refused, so that a caller who cannot do without
    /// the lock shows up in `locked`.
    pub tried: Tally,
}

impl Footprint {
    /// Runs `work`, which must not race.
    pub fn of(work: impl FnOnce()) -> Footprint {
        execution::with(|it| it.footprint = Some(Footprint::default()));
        work();
        execution::with(|it| it.footprint.take()).expect("footprints do not nest")
    }
}

/// Counts a use of `address` if a footprint is being taken, and says whether one is.
pub(super) fn note(tally: fn(&mut Footprint) -> &mut Tally, address: usize) -> bool {
    execution::with(|it| {
        let Some(footprint) = &mut it.footprint else { return false };
        *tally(footprint).entry(address).or_default() += 1;
        true
    })
}

//! The heap's coarse measure of time. Decay ends an epoch about once a second.

use crate::os::Solo;

/// What has gone unused for this many epochs goes back.
pub(crate) const LIFETIME: u32 = 3;

/// Only decay writes it. It decides when things go back and guards no data, so nothing is ordered.
static EPOCH: Solo<u32> = Solo::<u32>::new(0);

#[inline]
pub(crate) fn now() -> u32 {
    EPOCH.get()
}

/// How many epochs have ended since `epoch`.
#[inline]
pub(crate) fn since(epoch: u32) -> u32 {
    now().wrapping_sub(epoch)
}

/// For one thread at a time.
pub(crate) fn end(epochs: u32) {
    EPOCH.add(epochs.min(LIFETIME));
}

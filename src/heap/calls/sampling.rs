//! Choosing blocks for the heap profile: each allocated byte has the same chance.
//!
//! The gap to the next sample is one more bound on a shard's credit, so the fast paths never ask.

use crate::heap::heaps::MyAccount;
use crate::heap::threads::thread;
use crate::os::{self, Solo};
use crate::tracker::not_negative;
#[cfg(feature = "sampling")]
use libm::log as ln;

/// No gap is ever drawn, since the mean is zero.
#[cfg(not(feature = "sampling"))]
fn ln(_: f64) -> f64 {
    0.0
}

/// The mean number of bytes between samples, or zero. A number on its own.
static MEAN: Solo<u64> = Solo::<u64>::new(0);

/// Starts sampling, or with zero stops it, for each account from when its credit is next spent. The
/// observer is set first.
#[cfg(feature = "sampling")]
pub(crate) fn set_mean(bytes: u64) {
    MEAN.set(bytes);
}

#[inline]
pub(crate) fn mean() -> u64 {
    if cfg!(feature = "sampling") { MEAN.get() } else { 0 }
}

/// Whether the next block, of `size` bytes, is a sample. Without an account it is decided alone.
#[inline]
pub(super) fn picks(account: Option<MyAccount>, size: usize, mean: u64) -> bool {
    let Some(account) = account else { return mean != 0 && gap(mean) < size as u64 };
    if account.sample_setting.get() != mean {
        account.sample_setting.set(mean);
        rearm(account, mean);
    }
    mean != 0 && size as u64 > distance(account)
}

/// How many bytes the account can allocate without a sample, while the profiler runs.
#[inline]
pub(super) fn distance(account: MyAccount) -> u64 {
    not_negative(account.sample_at.get().wrapping_sub(account.shard.allocated_bytes()))
}

/// Draws where the account's next sample lies.
pub(super) fn rearm(account: MyAccount, mean: u64) {
    if mean != 0 {
        account.sample_at.set(account.shard.allocated_bytes().wrapping_add(gap(mean)));
    }
}

/// An exponentially distributed number of bytes.
fn gap(mean: u64) -> u64 {
    let state = &thread().random;
    if state.get() == 0 {
        state.set(os::thread_id() << 32 ^ os::coarse_time().as_nanos() as u64);
    }
    // A Weyl sequence, scrambled by folding a wide product.
    state.set(state.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
    let wide = u128::from(state.get()) * u128::from(state.get() ^ 0xd6e8_feb8_6659_fd93);
    let bits = (wide >> 64) as u64 ^ wide as u64;
    let uniform = ((bits >> 11) + 1) as f64 / (1u64 << 53) as f64;
    // It saturates below 2^63, where `distance` would take it for negative.
    (-ln(uniform) * mean as f64) as i64 as u64
}

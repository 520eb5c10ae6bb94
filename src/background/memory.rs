//! How nmt's threads allocate.

use crate::front::scope::as_reader;
use crate::tracker::patience;
pub(crate) use crate::tracker::patience::{ALL_REFUSALS, Refusals, enrol};

/// Runs `f` under `nmt/readers`, inside [`patience::patiently`].
pub(crate) fn patiently<R>(f: impl FnOnce() -> R) -> R {
    patience::patiently(|| as_reader(f))
}

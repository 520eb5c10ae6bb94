//! Records of mappings that were made elsewhere.

use crate::os::Extent;
use crate::tracker::space::{Change, SPACE, State};
use crate::tracker::{Error, ErrorKind, Tag};

pub(crate) fn record(start: usize, len: usize, change: Change) -> Result<(), Error> {
    let invalid = |why| {
        Error::formatted(
            ErrorKind::InvalidRange,
            format_args!("cannot record {len} bytes at {start:#x}: {why}"),
        )
    };
    let extent = Extent::checked(start, len).ok_or_else(|| invalid("the range wraps around"))?;
    if extent.is_empty() {
        return Ok(());
    }
    let outcome = SPACE.lock().record_foreign(extent, change);
    match outcome {
        Ok(true) => Ok(()),
        Ok(false) => Err(invalid("the range overlaps a mapping that nmt made")),
        Err(errno) => Err(Error::refused("cannot map metadata for a record", errno)),
    }
}

/// Records that the range is reserved for `tag`, whatever it was before. Call it after mapping.
///
/// Like every `record_*` call it is exact to the byte, touches no memory, works before the first
/// allocation, and is refused by no budget. Record a mapped file as reserved only.
///
/// # Errors
/// If the range wraps or overlaps a mapping that nmt made, or the tag is in the `nmt` subtree.
/// Nothing changes then.
pub fn record_reserve(start: usize, len: usize, tag: &Tag) -> Result<(), Error> {
    record(start, len, Change::Reserve(State::recorded(tag.users_node()?.id(), false)))
}

/// Records that the range is committed. Parts that were unknown count as `untagged`.
///
/// # Errors
/// As for [`record_reserve`].
pub fn record_commit(start: usize, len: usize) -> Result<(), Error> {
    record(start, len, Change::Commit)
}

/// Records that the committed parts of the range are now only reserved.
///
/// # Errors
/// As for [`record_reserve`].
pub fn record_uncommit(start: usize, len: usize) -> Result<(), Error> {
    record(start, len, Change::Uncommit)
}

/// Forgets the range. Call it before unmapping.
///
/// # Errors
/// As for [`record_reserve`].
pub fn record_release(start: usize, len: usize) -> Result<(), Error> {
    record(start, len, Change::Release)
}

/// Moves the known parts of the range to `tag`.
///
/// # Errors
/// As for [`record_reserve`].
pub fn record_retag(start: usize, len: usize, tag: &Tag) -> Result<(), Error> {
    record(start, len, Change::Retag(tag.users_node()?.id()))
}

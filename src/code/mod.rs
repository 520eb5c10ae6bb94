//! A map of generated code, for profilers and debuggers.
//!
//! Code goes when it is removed, when newer code overlaps it, and when the memory under it is
//! uncommitted or released. [`events`](crate::events) tells subscribers of each change.
//!
//! ```
//! use nmt::code::{self, Kind};
//!
//! code::add(0x7000, 64, "fib", Kind::Function)?;
//! assert_eq!(&*code::lookup(0x7010).unwrap().name, "fib");
//! # Ok::<(), nmt::Error>(())
//! ```

#[cfg(feature = "gdb")]
mod gdb;
mod jitdump;
mod listing;
mod machine;
mod output;
mod perf_map;

pub use crate::tracker::space::Kind;
#[cfg(feature = "gdb")]
pub use gdb::GdbJit;
pub use jitdump::JitDump;
pub use listing::Line;
pub use perf_map::PerfMap;

use crate::front::scope::as_reader;
use crate::os::Extent;
use crate::tracker::events::free_retired;
use crate::tracker::space::{self, Code, SPACE, Space, Text};
use crate::{Error, ErrorKind};
use std::sync::Arc;

/// A piece of generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeInfo {
    /// The first address.
    pub start: usize,
    /// The length in bytes.
    pub len: usize,
    /// The name that it was given.
    pub name: Arc<str>,
    /// What it is.
    pub kind: Kind,
}

/// Names the code in a range, in place of all older code that it overlaps.
///
/// While a [`JitDump`] lives, the kernel copies the code for it during this call, so the bytes should
/// be in place. Any range is sound, mapped or not.
///
/// # Errors
/// If the range is empty or wraps, or the name is longer than 4,096 bytes.
pub fn add(start: usize, len: usize, name: &str, kind: Kind) -> Result<(), Error> {
    add_with_lines(start, len, name, kind, &[])
}

/// Like [`add`], with the lines of source that the code came from, for `perf annotate`.
///
/// ```
/// use nmt::code::{self, Kind, Line};
///
/// let lines = [Line::new(0, "fib.js", 1), Line::new(12, "fib.js", 2)];
/// code::add_with_lines(0x7000, 64, "fib", Kind::Function, &lines)?;
/// # Ok::<(), nmt::Error>(())
/// ```
///
/// # Errors
/// Also if the lines are not in the order of their offsets, or one lies outside the code.
pub fn add_with_lines(
    start: usize,
    len: usize,
    name: &str,
    kind: Kind,
    lines: &[Line<'_>],
) -> Result<(), Error> {
    let extent = extent(start, len)?;
    if name.len() > Text::MAX_LEN {
        return Err(Error::formatted(
            ErrorKind::InvalidName,
            format_args!("a name for code has at most {} bytes, not {}", Text::MAX_LEN, name.len()),
        ));
    }
    let mut listing = listing::make(extent, kind, lines)?;
    space::catch_up();
    let result = SPACE.lock().add_code(extent, name, kind, &mut listing);
    finish_change();
    result.map_err(|refusal| Error::refused("cannot map metadata for the code map", refusal))
}

/// Records that the code that started at `from` now starts at `to`, over any other code there.
///
/// # Errors
/// If no code starts at `from`, or the new range wraps.
pub fn relocate(from: usize, to: usize) -> Result<(), Error> {
    let mut space = SPACE.lock();
    let Some((old, code)) = starting_at(&space, from) else {
        drop(space);
        return Err(not_found(from));
    };
    let Some(new) = Extent::checked(to, old.len()) else {
        drop(space);
        return extent(to, old.len()).map(drop);
    };
    if new != old {
        space.move_code(old, code, new);
    }
    drop(space);
    finish_change();
    Ok(())
}

/// Forgets the code that starts at `start`.
///
/// # Errors
/// If no code starts there.
pub fn remove(start: usize) -> Result<(), Error> {
    let mut space = SPACE.lock();
    let removed = starting_at(&space, start).map(|(extent, _)| space.remove_code(extent));
    drop(space);
    finish_change();
    removed.ok_or_else(|| not_found(start))
}

/// The code that holds `pc`. It takes a lock and allocates, so do not call it in a signal handler.
pub fn lookup(pc: usize) -> Option<CodeInfo> {
    let (extent, name, kind) = {
        let space = SPACE.lock();
        space.code_at(pc).map(|(extent, code)| (extent, code.name.share(), code.kind))?
    };
    let name = as_reader(|| name.as_str().into());
    Some(CodeInfo { start: extent.start, len: extent.len(), name, kind })
}

/// The part of a change that cannot be done under the space lock.
fn finish_change() {
    free_retired();
    #[cfg(feature = "gdb")]
    gdb::catch_up();
}

fn starting_at(space: &Space, start: usize) -> Option<(Extent, Code)> {
    space.code_at(start).filter(|(extent, _)| extent.start == start)
}

fn extent(start: usize, len: usize) -> Result<Extent, Error> {
    Extent::checked(start, len).filter(|extent| !extent.is_empty()).ok_or_else(|| {
        Error::formatted(
            ErrorKind::InvalidRange,
            format_args!("{len} bytes of code at {start:#x} are an empty range, or one that wraps"),
        )
    })
}

fn not_found(start: usize) -> Error {
    Error::formatted(ErrorKind::NotFound, format_args!("no code starts at {start:#x}"))
}

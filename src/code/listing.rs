//! Copies a piece's bytes and lines while its compiler waits, since neither need outlive that call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::front::scope::as_reader;
use crate::os::Extent;
use crate::tracker::events::{Listing, SourceLine};
use crate::tracker::space::{Kind, Text};
use crate::{Error, ErrorKind};

/// How much of one piece is copied at most.
pub(super) const MOST_BYTES: usize = 64 << 20;
/// With the limit on a file's name, this keeps a piece's lines within one record of a jitdump.
const MOST_LINES: usize = 1 << 19;
const LONGEST_FILE: usize = Text::MAX_LEN / 4;

/// The kinds of code in which a program counter can lie.
pub(super) const MACHINE_CODE: &[Kind] = &[Kind::Function, Kind::Stub, Kind::Builtin];

/// Says which line of source the code came from, from an offset up to the next `Line`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    offset: usize,
    file: &'a str,
    line: u32,
}

impl<'a> Line<'a> {
    /// `offset` counts bytes from the start of the code, and `line` counts from 1.
    pub const fn new(offset: usize, file: &'a str, line: u32) -> Line<'a> {
        Line { offset, file, line }
    }
}

/// How many [`WantsBytes`] there are. Code that misses a change is read later, so it needs no order.
static WANTED: AtomicUsize = AtomicUsize::new(0);

/// While one lives, machine code is copied as it is added.
#[derive(Debug)]
pub(super) struct WantsBytes(());

impl WantsBytes {
    pub(super) fn new() -> WantsBytes {
        WANTED.fetch_add(1, Relaxed);
        WantsBytes(())
    }
}

impl Drop for WantsBytes {
    fn drop(&mut self) {
        WANTED.fetch_sub(1, Relaxed);
    }
}

/// `None` if there is nothing to keep.
pub(super) fn make(
    code: Extent,
    kind: Kind,
    lines: &[Line],
) -> Result<Option<Arc<Listing>>, Error> {
    check(lines, code.len())?;
    let wanted = WANTED.load(Relaxed) > 0 && MACHINE_CODE.contains(&kind);
    Ok((wanted || !lines.is_empty())
        .then(|| as_reader(|| Listing::new(wanted.then(|| copy(code)), own(lines)))))
}

/// The bytes of `code`, with zeroes from the first that cannot be read.
pub(super) fn copy(code: Extent) -> Box<[u8]> {
    #[allow(unused_mut, reason = "only Linux fills it")]
    let mut bytes = vec![0; code.len().min(MOST_BYTES)].into_boxed_slice();
    #[cfg(all(target_os = "linux", not(nmt_portable)))]
    nmt_system::own_memory::read(code.start, &mut bytes);
    bytes
}

fn own(lines: &[Line]) -> Box<[SourceLine]> {
    let mut owned = Vec::with_capacity(lines.len());
    for run in lines.chunk_by(|one, next| one.file == next.file) {
        let file = Arc::<str>::from(run[0].file);
        owned.extend(run.iter().map(|&Line { offset, line, .. }| SourceLine {
            offset,
            file: Arc::clone(&file),
            line,
        }));
    }
    owned.into()
}

fn check(lines: &[Line], len: usize) -> Result<(), Error> {
    let invalid =
        |message: std::fmt::Arguments| Err(Error::formatted(ErrorKind::InvalidInput, message));
    if lines.len() > MOST_LINES {
        return invalid(format_args!("code has at most {MOST_LINES} lines, not {}", lines.len()));
    }
    let mut previous = 0;
    for &Line { offset, file, .. } in lines {
        if offset >= len {
            return invalid(format_args!(
                "a line at offset {offset} is outside {len} bytes of code"
            ));
        } else if offset < previous {
            return invalid(format_args!("a line at offset {offset} follows one at {previous}"));
        } else if file.len() > LONGEST_FILE {
            let len = file.len();
            return invalid(format_args!(
                "a file's name has at most {LONGEST_FILE} bytes, not {len}"
            ));
        }
        previous = offset;
    }
    Ok(())
}

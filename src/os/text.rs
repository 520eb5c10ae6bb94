//! Messages that are written without allocating.

use std::fmt;

use nmt_model::text::Line;

/// Writes `nmt: <message>` to stderr and aborts.
#[cold]
#[inline(never)]
pub(crate) fn die(message: fmt::Arguments<'_>) -> ! {
    let mut line = Line::<512>::new();
    line.add(format_args!("nmt: {message}\n"));
    super::write_stderr(line.as_str());
    std::process::abort()
}

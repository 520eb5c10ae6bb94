//! Ending the process when nmt cannot go on.

use nmt_model::text::Line;
use std::fmt;

/// Writes `nmt: <message>` to stderr and aborts.
#[cold]
#[inline(never)]
pub(crate) fn die(message: fmt::Arguments<'_>) -> ! {
    let mut line = Line::<512>::new();
    line.add(format_args!("nmt: {message}\n"));
    super::write_stderr(line.as_str());
    std::process::abort()
}

//! Tells the user of a problem that the sampler works around.

use std::fmt;

/// Writes one line to stderr. It takes no lock that the program could hold, and cannot fail.
pub(crate) fn warn(message: fmt::Arguments<'_>) {
    crate::os::write_stderr(&format!("nmt: {message}\n"));
}

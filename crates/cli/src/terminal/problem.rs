//! What the command tells the user on stderr.

use std::io::{self, Write};

use super::text::plain;

/// Why the command cannot go on, and what the user can do about it.
#[derive(Debug)]
pub(crate) struct Problem {
    pub what: String,
    advice: String,
}

impl Problem {
    pub fn new(what: impl Into<String>, advice: impl Into<String>) -> Problem {
        Problem { what: what.into(), advice: advice.into() }
    }

    pub fn print(&self) {
        note(&self.what);
        let _ = writeln!(io::stderr(), "{}", plain(&self.advice));
    }
}

/// Tells the user something that is no part of the output.
pub(crate) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "nmt: {}", plain(message));
}

//! What the command tells the user on stderr.

use std::io::{self, Write};

use super::text::plain;

/// Why the command cannot go on, and what the user can do about it.
#[derive(Debug)]
pub(crate) struct Problem {
    pub cause: Cause,
    pub what: String,
    advice: String,
}

impl Problem {
    pub fn new(what: impl Into<String>, advice: impl Into<String>) -> Problem {
        Cause::Other.problem(what, advice)
    }

    pub fn print(&self) {
        note(&self.what);
        let _ = writeln!(io::stderr(), "{}", plain(&self.advice));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// There is no such process, or it has ended or started another program.
    Gone,
    /// The kernel does not let this process read that one.
    Refused,
    Other,
}

impl Cause {
    pub fn problem(self, what: impl Into<String>, advice: impl Into<String>) -> Problem {
        Problem { cause: self, what: what.into(), advice: advice.into() }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Problem {
        Problem::new(error.to_string(), "If the process still runs, try again.")
    }
}

/// Tells the user something that is no part of the output.
pub(crate) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "nmt: {}", plain(message));
}

//! Why a process or a core cannot be read.

use crate::terminal::problem::Problem;

#[derive(Debug)]
pub(crate) struct Failure {
    pub cause: Cause,
    pub what: String,
    /// What the user can do about it.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// There is no such process, or it has ended or started another program.
    Gone,
    /// The kernel does not let this process read that one.
    Refused,
    /// No root was found.
    NoRoot,
    Unreadable,
}

impl Cause {
    pub(super) fn failure(self, what: impl Into<String>, advice: impl Into<String>) -> Failure {
        Failure { cause: self, what: what.into(), advice: advice.into() }
    }
}

impl From<nmt_system::Error> for Failure {
    fn from(error: nmt_system::Error) -> Failure {
        Cause::Unreadable.failure(error.to_string(), "If the process still runs, try again.")
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        Problem::new(failure.what, failure.advice)
    }
}

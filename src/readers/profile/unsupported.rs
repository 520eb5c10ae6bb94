//! Where there is no profiler.

use super::Opening;
use crate::{Error, ErrorKind};

fn unsupported<T>() -> Result<T, Error> {
    let message = "heap profiles need nmt's own heap, on Linux for x86_64 or aarch64";
    Err(Error::new(ErrorKind::Unsupported, message))
}

pub(super) fn start(_mean: usize) -> Result<(), Error> {
    unsupported()
}

pub(super) fn stop() {}

pub(super) fn pprof(_: Opening) -> Result<Vec<u8>, Error> {
    unsupported()
}

pub(super) fn folded() -> Result<String, Error> {
    unsupported()
}

pub(super) fn reservation_stack(_address: usize) -> Option<Vec<String>> {
    None
}

pub(super) fn reservation_edges() -> Vec<usize> {
    Vec::new()
}

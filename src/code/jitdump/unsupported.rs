//! Stands in for `linux`. Opening the file has failed before any of this is reached.

use std::fs::File;
use std::io;
use std::time::Duration;

pub(super) fn monotonic_time() -> Duration {
    Duration::ZERO
}

#[derive(Debug)]
pub(super) struct Marker;

impl Marker {
    pub(super) fn map(_: &File) -> io::Result<Marker> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

//! Stands in for `profiles` in a build that takes no heap samples.

use std::time::Duration;

use nmt_model::recording::frame::Record;

use crate::tracker::tags::Node;

pub(super) fn peak_bytes() -> Option<u64> {
    None
}

pub(super) fn mappings(_time: Duration) -> Option<Record> {
    None
}

pub(super) fn whole(_time: Duration, _room: u64, _give: impl FnMut(Record)) {}

pub(super) fn brief<'a>(_: &'a mut [u8], _: Duration, _: &'static Node) -> Option<&'a [u8]> {
    None
}

//! What is there at one instant, told as events.

use std::time::Instant;

use super::{Event, EventKind, Filter, Topic};
use crate::background::patiently;
use crate::os::Extent;
use crate::ranges::{self, RangeInfo, with_margin};
use crate::tracker::events::Placement;
use crate::tracker::space::{self, Kind, SPACE, SharedText, Space};

pub(super) struct Snapshot {
    pub time: Instant,
    ranges: Vec<RangeInfo>,
    code: Vec<(Extent, SharedText, Kind, Placement)>,
}

impl Snapshot {
    /// Copies what `filter` replays, and runs `at_that_instant` before the space lock is released, so
    /// that no event falls between the two.
    pub(super) fn take<R>(
        filter: Option<&Filter>,
        at_that_instant: impl FnOnce(&Space) -> R,
    ) -> (Snapshot, R) {
        let (mut ranges, mut code) = (Vec::new(), Vec::new());
        let wants = |topic| filter.is_some_and(|filter| filter.wants(topic));
        let wants_ranges = wants(Topic::Reserved) || wants(Topic::Committed);
        space::catch_up();
        let space = loop {
            let space = SPACE.lock();
            let pieces = if wants_ranges { space.piece_count() } else { 0 };
            let entries = if wants(Topic::CodeAdded) { space.code_count() } else { 0 };
            if entries <= code.capacity()
                && (pieces == 0 || ranges::copy_ranges(&space, &mut ranges))
            {
                let all = space.all_code().take(entries);
                code.extend(
                    all.map(|(extent, it, placed)| (extent, it.name.share(), it.kind, placed)),
                );
                break space;
            }
            drop(space);
            patiently(|| {
                ranges.reserve_exact(with_margin(pieces));
                code.reserve_exact(with_margin(entries));
            });
        };
        let (time, result) = (Instant::now(), at_that_instant(&space));
        drop(space);
        ranges::merge(&mut ranges);
        (Snapshot { time, ranges, code }, result)
    }

    pub(super) fn replay(self, filter: &Filter, handler: &mut impl FnMut(&Event)) {
        let mut tell = |kind| handler(&Event { time: self.time, kind, placement: None });
        for RangeInfo { start, len, committed, tag } in self.ranges {
            if !filter.follows(tag.node()) {
                continue;
            }
            if filter.wants(Topic::Reserved) {
                tell(EventKind::Reserved { start, len, tag: tag.clone() });
            }
            if committed && filter.wants(Topic::Committed) {
                tell(EventKind::Committed { start, len, tag });
            }
        }
        for (extent, name, kind, placement) in self.code {
            if filter.wants(Topic::CodeAdded) && filter.wants_code(kind) {
                let name = patiently(|| name.as_str().into());
                let kind =
                    EventKind::CodeAdded { start: extent.start, len: extent.len(), name, kind };
                handler(&Event { time: self.time, kind, placement: Some(placement) });
            }
        }
    }
}

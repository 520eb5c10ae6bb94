//! How long leaks take to reach the limits above them.

use std::time::Duration;

use super::Leak;
use crate::figures::Limit;
use crate::report::tree::is_within;

/// The limit that a leak will reach first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NearestLimit {
    /// Such as `the hard limit of db`, `the fatal limit of the process` or `the cgroup's limit`.
    pub name: String,
    /// Where it lies.
    pub bytes: u64,
    /// How long all the leaks that count towards it take to fill the room that is left.
    pub reached_in: Duration,
}

/// A limit, and the room below it.
pub struct Room {
    name: String,
    /// It is empty for a limit on the whole process.
    tag: String,
    limit: u64,
    used: u64,
}

impl Room {
    /// `limits` are the soft, hard and fatal one of a tag, or with an empty name, of the process.
    pub fn of_budget(tag: &str, limits: [Option<u64>; 3], used: u64) -> Vec<Room> {
        let whose = if tag.is_empty() { "the process" } else { tag };
        let room = |(kind, limit): (Limit, Option<u64>)| {
            // A soft limit that has been passed would hide the next one.
            let limit = limit.filter(|limit| kind != Limit::Soft || used < *limit)?;
            Some(Room {
                name: format!("the {} limit of {whose}", kind.name()),
                tag: tag.into(),
                limit,
                used,
            })
        };
        Limit::ALL.into_iter().zip(limits).filter_map(room).collect()
    }

    pub fn of_cgroup(limit: Option<u64>, working_set: u64) -> Option<Room> {
        let name = "the cgroup's limit".into();
        Some(Room { name, tag: String::new(), limit: limit?, used: working_set })
    }

    fn covers(&self, leak: &Leak) -> bool {
        self.tag.is_empty() || is_within(&leak.tag, &self.tag)
    }
}

pub(super) fn set_nearest(leaks: &mut [Leak], rooms: &[Room]) {
    for room in rooms {
        let rates = leaks.iter().filter(|it| room.covers(it)).map(|it| it.bytes_per_second as f64);
        let seconds = room.limit.saturating_sub(room.used) as f64 / rates.sum::<f64>();
        let reached_in = Duration::from_secs(seconds as u64);
        for leak in leaks.iter_mut().filter(|it| room.covers(it)) {
            if leak.limit.as_ref().is_none_or(|other| reached_in < other.reached_in) {
                leak.limit =
                    Some(NearestLimit { name: room.name.clone(), bytes: room.limit, reached_in });
            }
        }
    }
}

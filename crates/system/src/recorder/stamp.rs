//! The time in a recording's name.
//!
//! It is the only date that the library writes, and is not worth a dependency for every program. The
//! C library's `gmtime_r` takes a lock that a forked child may find held.

use std::time::Duration;

const DAY: u64 = 24 * 60 * 60;

/// A time since the Unix epoch, in UTC, as in `20260301T140500Z`.
pub(super) fn stamp(since_epoch: Duration) -> String {
    let (mut days, seconds) = (since_epoch.as_secs() / DAY, since_epoch.as_secs() % DAY);
    let (mut year, mut month) = (1970, 1);
    while days >= days_in(year, month) {
        days -= days_in(year, month);
        (year, month) = (year + month / 12, month % 12 + 1);
    }
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year}{month:02}{:02}T{hour:02}{minute:02}{second:02}Z", days + 1)
}

fn days_in(year: u64, month: u64) -> u64 {
    let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        2 => 28 + u64::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calendar_times_are_right() {
        for (seconds, text) in [
            (0, "19700101T000000Z"),
            (951_868_799, "20000229T235959Z"),
            (1_772_373_900, "20260301T140500Z"),
            (4_107_542_400, "21000301T000000Z"),
        ] {
            assert_eq!(stamp(Duration::from_secs(seconds)), text);
        }
    }
}
